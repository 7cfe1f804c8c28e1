import io

from rich.console import Console

from tolmach.terminal import progress


def shown(terminal):
    console = Console(file=io.StringIO(), force_terminal=terminal, width=100)
    with progress(console, "asr", 1000) as advance:
        for step in range(1, 1001):
            advance(step, "loss 1.5")
    return console.file.getvalue()


def test_a_log_gets_a_few_plain_lines():
    assert shown(terminal=False) == "asr 1/1000, loss 1.5\nasr 1000/1000, loss 1.5\n"


def test_a_terminal_gets_a_bar():
    assert "━━━━" in shown(terminal=True)
    assert "1000/1000" in shown(terminal=True)
