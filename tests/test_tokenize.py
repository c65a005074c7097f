"""Token ids and chat labels, against Hugging Face's `tokenizers` and `transformers`."""

import json
import multiprocessing
import pickle

import batchwell as bw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batchwell import _native, _tokens
from helpers import command, every_way, run_python
from token_helpers import END, GPT2, SMOL, as_jsonl, downloaded, numerals, random_documents
from tokenizers import Tokenizer

AWKWARD = [
    "",
    " ",
    "\n\n\t  x  \r\n",
    "👩‍👩‍👧‍👦 🇩🇪 👍🏽 emoji",
    "naïve café ﬁ Ⅻ \uff12\uff16 İstanbul ß",
    "日本語のテキスト、한국어 и русский, العربية",
    "e\u0301 \u200b\u00a0\ufeff \x00 \x7f \ufffd",
    "<|endoftext|> [SEP]</s><s> <mask> <extra_id_0><|im_end|>",
    "don't I'LL 1234567 3.14 " + "a" * 300,
]
MODELS = [
    GPT2,
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    SMOL,
]


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return bw.open(path)


def ids_of(ds, name="input_ids"):
    return [row.tolist() for row in ds[:][name]]


@pytest.mark.parametrize("model", MODELS)
def test_ids_equal_those_of_tokenizers(model, corpus, tmp_path):
    texts = bw.open(corpus / "jsonl/gsm8k/test.jsonl")[:300]["answer"].to_list() + AWKWARD
    ds, folder = write(tmp_path / "a.jsonl", ({"text": text} for text in texts)), downloaded(model)
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for special, most in [(True, None), (False, None), (True, 9)]:
        theirs.enable_truncation(most) if most else theirs.no_truncation()
        expected = [own.ids for own in theirs.encode_batch(texts, add_special_tokens=special)]
        ours = ds.tokenize(folder, special_tokens=special, max_length=most)
        assert ids_of(ours) == expected
        assert ours.count_tokens() == sum(map(len, expected))


def test_a_file_its_folder_and_its_objects_are_one_tokenizer(tmp_path):
    from transformers import AutoTokenizer

    ds, folder = write(tmp_path / "a.jsonl", ({"text": t} for t in AWKWARD)), downloaded(GPT2)
    padding = Tokenizer.from_file(str(folder / "tokenizer.json"))
    padding.enable_padding(length=50)
    padding.enable_truncation(3)
    first = ds.tokenize(folder, eos="<|endoftext|>")
    assert all(row[-1] == 50256 for row in ids_of(first))
    bw.Loader(ds.tokenize(padding, eos="<|endoftext|>")).load_state_dict(
        bw.Loader(first).state_dict()
    )
    for given in (padding, AutoTokenizer.from_pretrained(GPT2)):
        assert ids_of(ds.tokenize(given, eos="<|endoftext|>")) == ids_of(first)


@pytest.mark.parametrize("keep", [False, True])
def test_tokenized_rows_are_served_in_every_way(tmp_path, keep):
    documents = random_documents(200)
    for nth in range(2):
        (tmp_path / f"{nth}.jsonl").write_bytes(as_jsonl(documents[100 * nth :][:100]))
    ds = bw.open(tmp_path).tokenize(numerals(), eos=END, keep_tokens=keep)
    expected = [[*ids, 500] for ids in documents]
    assert every_way(ds) == {"input_ids": expected}
    assert ids_of(pickle.loads(pickle.dumps(ds))) == expected
    assert ids_of(ds.filter(bw.col("input_ids").len() > 20)) == [r for r in expected if len(r) > 20]
    short = bw.open(tmp_path).tokenize(numerals(), eos=END, max_length=5, keep_tokens=keep)
    assert ids_of(short) == [[*ids[:4], 500] for ids in documents]
    for batch in bw.Loader(ds, shuffle=True, max_tokens=900, length="input_ids"):
        assert len(batch.rows) == 1 or batch["input_ids"].padded()[0].size <= 900


def test_lengths_of_strings_and_lists_are_compared_as_in_sql():
    ds = bw.from_arrays({"s": ["é", None, "abc", ""], "r": [[1], [1, 2], [], [1, 2, 3]]})
    assert ds.filter(bw.col("s").len() >= 2)[:]["s"].to_list() == ["é", "abc"]
    assert ds.filter(~(bw.col("s").len() >= 2))[:]["s"].to_list() == [""]
    assert ds.filter(bw.col("r").len() == 2)[:]["r"].to_list() == [[1, 2]]
    with pytest.raises(TypeError, match="needs a ragged column"):
        bw.from_arrays({"n": [1]}).filter(bw.col("n").len() > 0)


def test_a_file_that_the_crate_refuses_runs_in_python(tmp_path, monkeypatch):
    native, documents = _native.Tokenizer, random_documents(50)

    def refusing(files, encoder):
        if encoder is None:
            (refusal := bw.FormatError("it is too new")).reason = "unsupported"
            raise refusal
        return native(files, encoder)

    monkeypatch.setattr(_native, "Tokenizer", refusing)
    monkeypatch.setattr(_tokens, "_load", _tokens.Tokenizer)
    (path := tmp_path / "a.jsonl").write_bytes(as_jsonl(documents))
    with pytest.warns(bw.Warning, match="too new. The tokenizers package runs it"):
        ds = bw.open(path).tokenize(numerals(), eos=END, max_length=9)
    assert every_way(ds) == {"input_ids": [[*ids[:8], 500] for ids in documents]}


def test_tokenizing_survives_a_fork(tmp_path):
    ds = write(tmp_path / "a.jsonl", ({"text": t} for t in AWKWARD * 50)).tokenize(downloaded(GPT2))
    expected, batches = ids_of(ds), iter(bw.Loader(ds, 2))
    next(batches)

    def child():
        assert [row.tolist() for b in bw.Loader(ds, 9) for row in b["input_ids"]] == expected

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(60)
    assert process.exitcode == 0


def test_a_changed_tokenizer_or_option_makes_a_state_stale(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(as_jsonl(random_documents(50)))

    def loader(tokenizer, **options):
        return bw.Loader(bw.open(path).tokenize(tokenizer, **options).pack_tokens(8), 2)

    state = loader(numerals()).state_dict()
    loader(numerals(), keep_tokens=True, max_bytes=1 << 30).load_state_dict(state)
    for other in (
        loader(numerals(1)),
        loader(numerals(), eos=END),
        loader(numerals(), max_length=9),
    ):
        with pytest.raises(bw.StaleError):
            other.load_state_dict(state)


def test_bad_input_is_an_error_that_names_the_cause(tmp_path):
    ds = write(tmp_path / "a.jsonl", [{"text": "1 2", "n": 1}, {"text": None, "n": 2}])
    with pytest.raises(ValueError, match=r'eos="</s>" is not in .* vocabulary.*"<end>"'):
        ds.tokenize(numerals(), eos="</s>")
    with pytest.raises(TypeError, match='"n" is int64, and not text'):
        ds.tokenize(numerals(), "n")
    with pytest.raises(KeyError, match='no column "body"'):
        ds.tokenize(numerals(), "body")
    with pytest.raises(FileNotFoundError, match="nothing is downloaded by name"):
        ds.tokenize("gpt2")
    with pytest.raises(bw.FormatError, match=r"a\.jsonl: the tokenizer is not JSON"):
        ds.tokenize(tmp_path / "a.jsonl")
    # The row is an error before and after the file's counts are saved, unless it is left out.
    for _ in range(2):
        with pytest.raises(ValueError, match=r'a\.jsonl: row 1: "text" is missing'):
            ds.tokenize(numerals()).pack_tokens(2)
        present = ds.filter(~bw.col("text").is_missing())
        assert present.tokenize(numerals()).count_tokens() == 2
    with pytest.warns(bw.Warning, match=r'^1 of 2 rows .* row 1: "text" is missing$'):
        assert ids_of(ds.tokenize(numerals(), on_error="skip", keep_tokens=True)) == [[1, 2]]
    with pytest.raises(ValueError, match="no row can be tokenised"):
        ds.tokenize(numerals(), on_error="skip", max_bytes=1)
    numerals().save(str(tmp_path / "tokenizer.json"))
    done = command("index", tmp_path / "a.jsonl", "--tokenizer", tmp_path)
    assert "counted 2 tokens" in done.stdout and "1 of 2 rows" in done.stderr


def test_a_document_of_100_mb_is_refused_or_left_out(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(
        b'{"text": "1 2"}\n{"text": "%b"}\n' % (b"1 " * 50_000_000)
    )
    ds = bw.open(path)
    with pytest.raises(ValueError, match=r"a\.jsonl: row 1: .* 95.4 MiB.*max_bytes"):
        ds.tokenize(numerals()).pack_tokens(2)
    path.unlink()
    (path := tmp_path / "b.jsonl").write_bytes(as_jsonl([[1], [2] * 50]))
    small = bw.open(path).filter(bw.col("text").len() <= 9)
    assert small.tokenize(numerals(), max_bytes=9).count_tokens() == 1
    assert bw.open(path).tokenize(numerals()).count_tokens() == 51


def test_long_documents_are_packed_within_the_budget(tmp_path):
    numerals().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "a.jsonl").write_bytes(as_jsonl([[7] * 150_000] * 100))
    code = """
    rows = bw.open(sys.argv[1] + "/a.jsonl").tokenize(sys.argv[1]).pack_tokens(512)
    before, tokens = memory(), 0
    open("/proc/self/clear_refs", "w").write("5")
    for batch in bw.Loader(rows, 8, bw.Blocks(300, 900), memory_bytes=16 << 20, threads=2):
        tokens += int(batch["input_ids"].sum()) // 7
    print(tokens, peak_memory() - before)
    """
    tokens, grown = map(int, run_python(code, tmp_path).split())
    assert tokens == 15_000_000 // 512 * 512 and grown < 40 << 20


def conversations(answers):
    def turns(nth, answer):
        system = [{"role": "system", "content": "Be brief."}] * (nth % 2)
        first = [
            {"role": "user", "content": f"Question {nth}?"},
            {"role": "assistant", "content": answer},
        ]
        more = [{"role": "user", "content": answer}, {"role": "assistant", "content": "Yes 👍🏽."}]
        return system + first + more * (nth % 3)

    return [turns(nth, answer) for nth, answer in enumerate(answers)]


def labelled(ids, labels):
    """The runs of tokens that have labels."""
    kept = np.flatnonzero(np.array(labels) != -100)
    assert [labels[at] for at in kept] == [ids[at] for at in kept]
    return [
        [ids[at] for at in run] for run in np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    ]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_chat_ids_equal_apply_chat_template_and_labels_are_the_assistants(ending, corpus, tmp_path):
    from transformers import AutoTokenizer

    answers = bw.open(corpus / "jsonl/gsm8k/test.jsonl")[:40]["answer"].to_list()
    chats, theirs = (
        conversations([*answers, "user", "Question 41?"]),
        AutoTokenizer.from_pretrained(SMOL),
    )
    records, path = [{"messages": chat} for chat in chats], tmp_path / f"a.{ending}"
    write(path, records) if ending == "jsonl" else pq.write_table(
        pa.Table.from_pylist(records), path
    )
    for given in (downloaded(SMOL), theirs):
        ours = bw.open(path).tokenize_chat(given)
        assert ours.columns == ["input_ids", "labels"]
        for chat, ids, labels in zip(chats, ids_of(ours), ids_of(ours, "labels"), strict=True):
            assert ids == theirs.apply_chat_template(chat, return_dict=False)
            said = [turn["content"] + "<|im_end|>" for turn in chat if turn["role"] == "assistant"]
            assert [theirs.decode(run) for run in labelled(ids, labels)] == said


MARKED = """
{%- for message in messages %}
    {%- if message.role == "assistant" %}
A:{% generation %} {{ message.content.strip() }}{{ eos_token }}{% endgeneration %}
    {%- elif message.role == "user" %}
{{ greeting | tojson }} {{ message["content"] | upper }}
    {%- else %}{{ raise_exception("no " ~ message.role ~ " turns") }}
    {%- endif %}
{% endfor %}"""


def test_generation_markers_and_variables_work_as_in_transformers(tmp_path):
    from transformers import AutoTokenizer

    theirs, chats = AutoTokenizer.from_pretrained(GPT2), conversations(["a b ", "c"] * 4)
    ds, greeting = write(tmp_path / "a.jsonl", ({"messages": c} for c in chats)), {"é": [1, "<"]}
    options = {"chat_template": MARKED, "variables": {"greeting": greeting}}
    ours = ds.subset(slice(0, None, 2)).tokenize_chat(theirs, **options)
    for chat, ids, labels in zip(chats[::2], ids_of(ours), ids_of(ours, "labels"), strict=True):
        made = theirs.apply_chat_template(
            chat, chat_template=MARKED, greeting=greeting, return_assistant_tokens_mask=True
        )
        assert ids == made["input_ids"]
        assert [int(label != -100) for label in labels] == made["assistant_masks"]

    packed = ours.pack_tokens(128, "whole")[:]
    for nth, labels in enumerate(ids_of(ours, "labels")):
        assert packed["labels"][packed["document_ids"] == nth].tolist() == labels

    with pytest.raises(ValueError, match=r"a\.jsonl: row 1: .*rejects.*no system turns"):
        ds.tokenize_chat(theirs, **options).pack_tokens(128, "whole")
    with pytest.raises(ValueError, match="has no chat template"):
        ds.tokenize_chat(theirs)
    unanswered = write(tmp_path / "b.jsonl", [{"messages": chats[0][:1]}])
    with pytest.raises(ValueError, match=r"b\.jsonl: row 0: .*no token of the assistant's"):
        unanswered.tokenize_chat(theirs, **options)[0]
    with pytest.raises(ValueError, match="no token of the assistant's within max_length"):
        ds.tokenize_chat(theirs, max_length=3, **options)[0]


# The tools and the system prompt move with the last question, and the last answer alone has a
# thought, so no part of a conversation is rendered as the start of the whole.
MOVING = """
{%- for message in messages %}
    {%- if message.role == "user" %}
        {%- set questions = messages | selectattr("role", "eq", "user") | list %}
        {%- if tools is iterable and message == questions[-1] %}
            {{- tools | tojson(indent=2) }}
        {%- endif %}
        {{- "<|im_start|>" + ("Be brief. " if loop.last else "") + message.content + "<|im_end|>" }}
    {%- elif "tool_calls" in message %}
        {{- "call " + message.tool_calls[0] | tojson + "<|endoftext|>" }}
    {%- elif message.role == "assistant" %}
        {{- (" <think></think>" if loop.last else " ") + message.content + "<|im_end|>" }}
    {%- else %}
        {{- "result " + message.content if message.content is sequence }}
    {%- endif %}
{%- endfor %}"""


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_tool_calls_are_labelled_and_each_row_has_its_own_tools(tmp_path, ending):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained(SMOL)
    theirs.chat_template = {"default": MOVING, "tool_use": "With tools: " + MOVING}
    theirs.save_pretrained(tmp_path / "model")
    chat = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "step": 1e-5}]},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "It is 42."},
        {"role": "user", "content": "Thanks"},
        {"role": "assistant", "content": "Bye"},
    ]
    tools = [[{"name": "f", "limits": [1e20, 0.5, 2.0], "none": []}], None]
    records, path = [{"messages": chat, "tools": own} for own in tools], tmp_path / f"a.{ending}"
    write(path, records) if ending == "jsonl" else pq.write_table(
        pa.Table.from_pylist(records), path
    )
    said = [
        'call {"name": "f", "step": 1e-05}<|endoftext|>',
        "It is 42.<|im_end|>",
        "Bye<|im_end|>",
    ]
    for given in (theirs, tmp_path / "model"):
        ours = bw.open(path).tokenize_chat(given)
        for own, ids, labels in zip(tools, ids_of(ours), ids_of(ours, "labels"), strict=True):
            assert ids == theirs.apply_chat_template(chat, tools=own, return_dict=False)
            assert [theirs.decode(run).strip("> ") + ">" for run in labelled(ids, labels)] == said
