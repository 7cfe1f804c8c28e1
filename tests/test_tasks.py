import pytest

from tolmach import InputError
from tolmach.tasks import Task, parse_task


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("st:fr-en", ("st", "fr", "en")),
        ("ST:FR-EN", ("st", "fr", "en")),
        ("st:zh-CN-en", ("st", "zh-CN", "en")),
        ("mt:en-zh-cn", ("mt", "en", "zh-CN")),
        ("st:sv_SE-zh_CN", ("st", "sv-SE", "zh-CN")),
        ("st:pt-BR-en", ("st", "pt-BR", "en")),
        ("asr:ZH-cn", ("asr", "zh-CN", "zh-CN")),
    ],
)
def test_a_task_is_read_however_it_is_typed(text, task):
    assert parse_task(text) == Task(*task) == parse_task(str(Task(*task)))


@pytest.mark.parametrize("text", ["", "fr-en", "st:fr", "asr:fr-en", "st:fr-en-de", "tts:fr-en", "st:../-en"])
def test_an_unclear_task_is_refused(text):
    with pytest.raises(InputError, match="write it like"):
        parse_task(text)
