"""Packed batches in models of `transformers`, its `Trainer`, and the pretraining example."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import batchwell as bw
import pytest
import torch
from helpers import flat
from token_helpers import WORDS, pieces_of, random_documents

from bench.s3 import free_port

EXAMPLE = Path(__file__).parents[1] / "examples/pretrain.py"


def small_gpt2(attention="sdpa"):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"vocab_size": WORDS, "n_positions": 64, "n_embd": 16, "n_layer": 2, "n_head": 2}
    dropouts = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "initializer_range": 0.5}
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    return GPT2LMHeadModel(GPT2Config(**sizes, **dropouts, **ends, attn_implementation=attention))


def packed(how="whole", count=40):
    return bw.from_arrays({"input_ids": random_documents(count, mean=2.3)}).pack_tokens(64, how)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("how", ["stream", "whole"])
def test_the_loss_on_packed_rows_is_that_of_their_documents(how, attention):
    from batchwell.transformers import model_inputs

    model, batch = small_gpt2(attention), packed(how)[-3:]
    alone = [torch.tensor([ids]) for _, ids in pieces_of(batch) if len(ids) > 1]
    counts = [ids.numel() - 1 for ids in alone]
    losses = [model(ids, labels=ids).loss.item() for ids in alone]
    expected = sum(loss * count for loss, count in zip(losses, counts, strict=True)) / sum(counts)
    assert len(alone) > 6
    for flatten in (False, True):
        assert model(**model_inputs(batch, flatten)).loss.item() == pytest.approx(expected, 1e-5)
    attending = model_inputs(batch) | {"attention_mask": torch.ones(3, 64)}
    assert model(**attending).loss.item() != pytest.approx(expected, 1e-4)


def test_flat_inputs_equal_those_of_the_collator_of_transformers():
    from batchwell.transformers import model_inputs
    from transformers import DataCollatorWithFlattening

    batch = packed("stream")[:3]
    collator = DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    ours = model_inputs(batch, flatten=True)
    for name, theirs in collator([{"input_ids": ids} for _, ids in pieces_of(batch)]).items():
        torch.testing.assert_close(ours[name], theirs)


@pytest.mark.parametrize("stop", [2, 3, 4])
def test_the_trainer_resumes_and_evaluates(tmp_path, stop):
    from batchwell.transformers import Trainer
    from transformers import TrainingArguments

    def run(checkpoint=None):
        mixture = bw.mix({"a": packed("stream"), "b": packed(count=20)}, rows=11)
        arguments = TrainingArguments(
            tmp_path,
            use_cpu=True,
            num_train_epochs=2,
            gradient_accumulation_steps=2,
            learning_rate=1e-2,
            logging_steps=1,
            save_steps=1,
            disable_tqdm=True,
        )
        loaders = {
            "train_dataset": bw.Loader(mixture, 2, True),
            "eval_dataset": bw.Loader(packed(), 4),
        }
        (trainer := Trainer(small_gpt2(), arguments, **loaders)).train(checkpoint)
        return trainer, [own["loss"] for own in trainer.state.log_history if "loss" in own]

    trainer, losses = run()
    assert len(losses) == 6 and trainer.train_dataset.stats()["rows"] == 22
    resumed, again = run(str(tmp_path / f"checkpoint-{stop}"))
    assert again == pytest.approx(losses)
    assert resumed.train_dataset.stats()["batches"] == 12 - 2 * stop
    assert resumed.evaluate()["eval_loss"] == pytest.approx(trainer.evaluate()["eval_loss"])
    assert trainer.predict(bw.Loader(packed(), 4)).predictions.shape == (len(packed()), 64, WORDS)


def pretrain(folder, ranks, steps, killed_after=None):
    """The loss and the rows of each step and rank."""
    # The ranks are forks of the launcher, so the large packages are imported once.
    launch = "import torch._dynamo, transformers.models.gpt2.modeling_gpt2, batchwell.transformers;"
    launch += "from torch.distributed.run import main; main()"
    how = ["--start-method=fork", "--run-path", "--master-addr=127.0.0.1"]
    how += [f"--master-port={free_port()}", f"--nproc-per-node={ranks}"]
    line = [
        sys.executable,
        "-c",
        launch,
        *how,
        EXAMPLE,
        folder,
        f"--steps={steps}",
        "--save-every=4",
    ]
    variables, found = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, {}
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, env=variables, start_new_session=True
    ) as job:
        for said in map(json.loads, job.stdout):
            found[said["step"], said["rank"]] = said["loss"], list(map(tuple, said["rows"]))
            if (said["step"], said["rank"]) == (killed_after, 0):
                os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == (-9 if killed_after else 0)
    return found


def test_pretraining_survives_a_kill_and_a_change_of_ranks(tmp_path):
    whole = pretrain(tmp_path, 2, 12)
    (tmp_path / "checkpoint.pt").unlink()
    pretrain(tmp_path, 2, 12, killed_after=5)
    resumed = pretrain(tmp_path, 2, 12)
    assert min(resumed) in [(5, 0), (9, 0)]
    assert resumed == {key: whole[key] for key in whole if key >= min(resumed)}
    assert whole[12, 0][0] < whole[1, 0][0] - 0.5

    on_three = pretrain(tmp_path, 3, 20)
    rows = flat(own for _, own in [*whole.values(), *on_three.values()])
    assert len(set(rows)) == len(rows) == 12 * 4 + 8 * 6
    assert sum(source == 0 for source, _ in rows) == pytest.approx(0.7 * len(rows), abs=4)
