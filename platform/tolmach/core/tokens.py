"""The token ids that every vocabulary reserves, as fairseq numbers them."""

BLANK, PAD, EOS, UNK = range(4)  # CTC's blank takes the place of `<s>`, which nothing else uses
RESERVED = ("<s>", "<pad>", "</s>", "<unk>")
