"""Fine-tunes a small pretrained model and generates with it, alone or under torchrun.

Usage: fine_tune.py FOLDER. It installs no allocator, and leaves each rank's results in FOLDER.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
TEXTS = [f"Step {n}:" + " The pool keeps its pages." * (1 + n % 5) for n in range(8)]


def allocations():
    forebay = sys.modules.get("forebay")
    return forebay.stats("host")["allocations"] if forebay else 0


def digest(tensors):
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(tensor.detach().contiguous().numpy())
    return hashed.hexdigest()


def collate(rows):
    before = allocations()
    batch = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
    return batch, allocations() - before


def main():
    rank, ranks = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    trained = model = AutoModelForCausalLM.from_pretrained(MODEL).train()
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        trained = torch.nn.parallel.DistributedDataParallel(model)

    rows = tokenizer(TEXTS[rank::ranks])["input_ids"]
    loader = torch.utils.data.DataLoader(rows, 2, shuffle=True, num_workers=2, collate_fn=collate)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    losses, in_workers = [], []
    for batch, count in loader:
        loss = trained(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        in_workers.append(count)

    generated = model.eval().generate(
        **tokenizer("The pool", return_tensors="pt"),
        max_new_tokens=16,
        do_sample=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    results = {
        "bits": {
            "losses": losses,
            "weights": digest(model.parameters()),
            "logits": digest(generated.logits),
            "text": tokenizer.decode(generated.sequences[0]),
        },
        "allocations": [allocations(), *in_workers],
    }
    Path(sys.argv[1], f"{rank}.json").write_text(json.dumps(results))
    if ranks > 1:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
