"""The workloads in traces/held-out/: other models, shapes and seeds, to expose overfitting."""

import functools
import random

import torchvision
import transformers
from torch import bfloat16, nn, optim

from .as_on_cuda import Autocast
from .loops import generate, image_eval, image_step, lm_step, prefetched, update
from .models import build, llama, mixtral
from .parallel import Sharding, pipeline_step
from .recorder import Recorder
from .shapes import describe, lognormal


def bert_small(rec: Recorder) -> None:
    rng = random.Random(201)
    shapes = [(12, lognormal(rng, 110, 0.5, 24, 256)) for _ in range(40)]
    rec.note(
        model="BERT base (110M) with its masked-token head, fp32 weights, bf16 autocast",
        shapes="batch x tokens per step (seeded, no padding mask): " + describe(shapes),
        optimizer="AdamW (foreach), gradient clipping",
    )
    model = rec.load(build(lambda: transformers.BertForMaskedLM(transformers.BertConfig())))
    optimizer = optim.AdamW(model.parameters(), foreach=True)
    for shape in shapes:
        lm_step(model, optimizer, [shape], Autocast)
        rec.step()


def t5_varlen(rec: Recorder) -> None:
    rng = random.Random(202)
    shapes = [
        (24, lognormal(rng, 380, 0.45, 64, 768), lognormal(rng, 90, 0.5, 16, 256))
        for _ in range(21)
    ]
    rec.note(
        model="T5 large width, 8 + 8 layers, fp32 weights, bf16 autocast, dropout 0.1",
        shapes="batch x source x target tokens per step (seeded): " + describe(shapes),
        optimizer="AdamW (fused), gradient clipping",
    )
    config = transformers.T5Config(
        d_model=1024, d_ff=4096, num_layers=8, num_heads=16, decoder_start_token_id=0
    )
    model = rec.load(build(lambda: transformers.T5ForConditionalGeneration(config)))
    optimizer = optim.AdamW(model.parameters(), fused=True)
    for shape in shapes:
        lm_step(model, optimizer, [shape], Autocast)
        rec.step()


def convnext_multiscale(rec: Recorder) -> None:
    rng = random.Random(203)
    sides = [rng.choice([128, 160, 192, 224, 256, 288]) for _ in range(30)]
    rec.note(
        model="ConvNeXt-T, fp32 weights, bf16 autocast, stochastic depth",
        shapes="batch 160, every 10th step an evaluation; image side per step (seeded): "
        + " ".join(map(str, sides)),
        optimizer="AdamW (foreach)",
        emulated="the next input batch is allocated on stream 1 and used on stream 0",
    )
    model = rec.load(build(torchvision.models.convnext_tiny))
    optimizer = optim.AdamW(model.parameters(), foreach=True)
    for step, batch in enumerate(prefetched(rec, [(160, 3, side, side) for side in sides]), 1):
        model.train(step % 10 != 0)
        if model.training:
            image_step(model, optimizer, batch)
        else:
            image_eval(model, batch)
        rec.step()


def decode_shrinking(rec: Recorder) -> None:
    rng = random.Random(204)
    requests = []
    for _ in range(18):
        batch = rng.choice([4, 6, 10, 20, 28, 40, 56, 96])
        prompt = lognormal(rng, 700, 0.9, 16, min(4000, 120_000 // batch))
        requests.append((batch, prompt, rng.randint(9, 21)))
    rec.note(
        model="Llama-3.2-1B width (grouped queries, 128k vocabulary), 8 layers, bf16, inference",
        shapes="batch x prompt x new tokens per step: " + describe(requests),
        optimizer="none",
        emulated="a thin sampling loop over transformers' DynamicCache; "
        "a quarter of the batch leaves after each third of the new tokens",
    )
    make = functools.partial(llama, hidden=2048, mlp=8192, layers=8, kv_heads=8, vocab=128_256)
    model = rec.load(build(make, bfloat16)).eval()
    for batch, prompt, new in requests:
        leave = {new // 3: batch * 3 // 4, 2 * new // 3: batch // 2}
        generate(model, (batch, prompt, new), leave)
        rec.step()


def moe_fine(rec: Recorder) -> None:
    rng = random.Random(205)
    shapes = [(6, lognormal(rng, 1700, 0.3, 512, 3072)) for _ in range(15)]
    rec.note(
        model="Mixtral layout, hidden 1536, MLP 2816, 24 experts, top 4, 6 layers, pure bf16",
        shapes="batch x tokens per step (seeded): " + describe(shapes),
        optimizer="AdamW (fused), gradient clipping",
        emulated="the experts are a thin per-expert loop over seeded, skewed token counts",
    )
    shape = {
        "hidden_size": 1536,
        "intermediate_size": 2816,
        "num_hidden_layers": 6,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
        "num_local_experts": 24,
        "num_experts_per_tok": 4,
    }
    model = rec.load(build(lambda: mixtral(rec, rng, skew=0.6, **shape), bfloat16))
    optimizer = optim.AdamW(model.parameters(), fused=True)
    for batch in shapes:
        lm_step(model, optimizer, [batch])
        rec.step()


def fsdp_varlen(rec: Recorder) -> None:
    rng = random.Random(206)
    steps = [[(3, lognormal(rng, 1400, 0.45, 256, 3072)) for _ in range(2)] for _ in range(12)]
    rec.note(
        model="Llama-2-13B width, 18 layers, one rank of 16, fp32 shards, bf16 compute",
        shapes="12 steps of 2 accumulated micro-batches, each 3 x 256..3072 tokens (seeded)",
        optimizer="AdamW (fused) on the shards, gradient clipping",
        emulated="FSDP is emulated with module hooks: stream 1 gathers, stream 2 reduces",
    )
    model = build(lambda: llama(hidden=5120, mlp=13824, layers=18, heads=40), bfloat16)
    optimizer = optim.AdamW(Sharding(rec, model, world=16).shards, fused=True)
    for shapes in steps:
        lm_step(model, optimizer, shapes)
        rec.step()


def pipeline_last(rec: Recorder) -> None:
    rng = random.Random(207)
    steps = [[(3, lognormal(rng, 1300, 0.65, 128, 4096)) for _ in range(12)] for _ in range(9)]
    rec.note(
        model="Llama layout, hidden 3072, 50k vocabulary, pure bf16; the last of 6 pipeline "
        "stages, with the loss; 2 virtual stages of 3 layers",
        shapes="9 steps of 12 micro-batches, each 3 x 128..4096 tokens (seeded)",
        optimizer="AdamW (fused), gradient clipping",
        emulated="the interleaved 1F1B schedule is a thin loop; "
        "sent and received tensors are used on stream 1",
    )
    stage = functools.partial(llama, hidden=3072, mlp=8192, layers=3, heads=24, kv_heads=8)
    chunks = rec.load(
        build(lambda: nn.ModuleList([stage(vocab=8).model, stage(vocab=50_304)]), bfloat16)
    )
    optimizer = optim.AdamW(chunks.parameters(), fused=True)
    for shapes in steps:
        pipeline_step(rec, chunks, shapes, stages=6, rank=5)
        update(optimizer)
        rec.sync()
        rec.step()


ALL = (
    bert_small,
    t5_varlen,
    convnext_multiscale,
    decode_shrinking,
    moe_fine,
    fsdp_varlen,
    pipeline_last,
)
