import time

import pytest

from hostler.console.credentials import hide, names_one


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Environment=HF_TOKEN=abc A=1", "Environment=HF_TOKEN=[hidden] A=1"),
        ('Environment="DB_PASSWORD=a b" "A=1"', 'Environment="DB_PASSWORD=[hidden]" "A=1"'),
        ('sh -c "A=1 API_KEY=abc serve"', 'sh -c "A=1 API_KEY=[hidden] serve"'),
        ('export MY_KEY="${MY_KEY-abc}"', "export MY_KEY=[hidden]"),
        ("export MY_KEY='a'\\''b c' # x", "export MY_KEY=[hidden] # x"),
        ("export MY_KEY='one\ntwo'\nA=1", "export MY_KEY=[hidden]\nA=1"),
        ("MY_KEY='cut off\nA=1", "MY_KEY=[hidden]\nA=1"),
        ("serve --api-key abc --port 1", "serve --api-key [hidden] --port 1"),
        ("serve --api-key='a b' --port 1", "serve --api-key=[hidden] --port 1"),
        ('Exec="--api-key=a b" -v', 'Exec="--api-key=[hidden]" -v'),
        ("""--config '{"api_key": "abc", "n": 1}'""", """--config '{"api_key": [hidden], "n": 1}'"""),
        ("Authorization: Bearer abc.def-1", "Authorization: Bearer [hidden]"),
        ("clone https://me:abc@example.org/a", "clone https://[hidden]@example.org/a"),
        ("Authorization=Bearer abc", "Authorization=[hidden] [hidden]"),
        ("redis://:abc@cache:6379", "redis://[hidden]@cache:6379"),
        (f"https://{'a1' * 16}@example.org", "https://[hidden]@example.org"),
        ("PGPASSWORD=abc NGROK_AUTHTOKEN=abc", "PGPASSWORD=[hidden] NGROK_AUTHTOKEN=[hidden]"),
        (f"bad hf_{'a' * 30}.", "bad [hidden]."),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert hide(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "--max-tokens 16 --tokenizer a TOKENIZERS_PARALLELISM=false MONKEY=1",
        "Secret=hostler.chat.KEY.0123,type=env,target=VLLM_API_KEY",
        "https://example.org:8443/a@b ssh://git@example.org",
    ],
)
def test_other_text_is_left(text):
    assert hide(text) == text


@pytest.mark.parametrize("piece", ["a", "-", "a=", "'a="])
def test_a_long_line_does_not_stall(piece):
    start = time.process_time()
    hide(piece * 20_000)
    assert time.process_time() - start < 1


def test_names():
    assert all(map(names_one, ["HF_TOKEN", "HF_TOKEN_2", "API_KEYS", "SECRET_KEY_BASE", "GITHUB_PAT", "--hf-token"]))
    assert not any(map(names_one, ["MAX_TOKENS", "PWD", "HF_TOKEN_PATH", "SECRET_FILE", "--api-key-file"]))
