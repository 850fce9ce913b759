"""The seven workloads in traces/, which the benchmarks report on."""

import random

import torchvision
import transformers
from torch import bfloat16, nn, optim

from .as_on_cuda import Autocast
from .loops import generate, image_eval, image_step, lm_step, prefetched, update
from .models import build, llama, mixtral, trainable, with_lora
from .parallel import Sharding, pipeline_step
from .recorder import Recorder
from .shapes import describe, lognormal


def gpt2_train(rec: Recorder) -> None:
    rec.note(
        model="GPT-2 large (774M, 36 layers), fp32 weights, bf16 autocast, dropout 0.1",
        shapes="batch 8 x 1024 tokens, 12 steps",
        optimizer="AdamW (foreach), gradient clipping",
    )
    config = transformers.GPT2Config(n_embd=1280, n_layer=36, n_head=20)
    model = rec.load(build(lambda: transformers.GPT2LMHeadModel(config)))
    optimizer = optim.AdamW(model.parameters(), foreach=True)
    for _ in range(12):
        lm_step(model, optimizer, [(8, 1024)], Autocast)
        rec.step()


def llama_lora_varlen(rec: Recorder) -> None:
    rng = random.Random(102)
    shapes = [(8, lognormal(rng, 1100, 0.6, 128, 4096)) for _ in range(24)]
    rec.note(
        model="Llama-2-7B shape (32 layers), frozen bf16, fp32 LoRA r=16 on q and v, "
        "gradient checkpointing",
        shapes="batch x tokens per step (seeded, no padding mask): " + describe(shapes),
        optimizer="AdamW (fused), gradient clipping",
    )
    model = rec.load(build(lambda: with_lora(build(llama, bfloat16), rank=16)))
    optimizer = optim.AdamW(trainable(model), fused=True)
    for shape in shapes:
        lm_step(model, optimizer, [shape])
        rec.step()


def llm_decode(rec: Recorder) -> None:
    rng = random.Random(103)
    requests = []
    for _ in range(16):
        batch = rng.choice([1, 2, 4, 8, 12, 16, 24, 32, 48, 64])
        prompt = lognormal(rng, 900, 0.8, 32, min(4000, 90_000 // batch))
        requests.append((batch, prompt, rng.randint(10, 34)))
    requests = requests[7:] + requests[:7]  # so that the largest meets a used cache
    rec.note(
        model="Llama-2-13B width, cut from 40 to 12 layers to fit the row limit, bf16, inference",
        shapes="batch x prompt x new tokens per step: " + describe(requests),
        optimizer="none",
        emulated="a thin sampling loop with seeded lengths replaces generate(); the KV cache is "
        "transformers' DynamicCache (torch.cat per token); one step is one batch of requests",
    )
    model = rec.load(build(lambda: llama(hidden=5120, mlp=13824, layers=12, heads=40), bfloat16))
    model.eval()
    for request in requests:
        generate(model, request)
        rec.step()


def resnet_train(rec: Recorder) -> None:
    epoch = [("train", 256)] * 9 + [("train", 143)] + [("eval", 500)] * 3 + [("eval", 212)]
    plan = epoch * 3
    rec.note(
        model="ResNet-50, fp32 weights, bf16 autocast",
        shapes="224x224; 3 epochs of: train 9 x batch 256 and one of 143, "
        "eval 3 x batch 500 and one of 212",
        optimizer="SGD with momentum and weight decay (foreach)",
        emulated="the next input batch is allocated on stream 1 and used on stream 0; "
        "the loss is read back every 5th step",
    )
    model = rec.load(build(torchvision.models.resnet50))
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, foreach=True)
    batches = prefetched(rec, [(size, 3, 224, 224) for _, size in plan])
    for index, ((phase, _), batch) in enumerate(zip(plan, batches, strict=True)):
        model.train(phase == "train")
        if phase == "eval":
            image_eval(model, batch)
        else:
            loss = image_step(model, optimizer, batch)
            if index % 5 == 4:
                loss.item()
        rec.step()


def moe_train(rec: Recorder) -> None:
    rec.note(
        model="Mixtral at half width (hidden 2048, MLP 7168, 8 experts, top 2), 12 layers, 4.5B, "
        "pure bf16",
        shapes="batch 4 x 2048 tokens, 24 steps",
        optimizer="AdamW (fused), gradient clipping",
        emulated="the experts are a thin per-expert loop; token counts are seeded random draws "
        "from a skewed, drifting popularity, with a sync where torch.where would wait",
    )
    shape = {
        "hidden_size": 2048,
        "intermediate_size": 7168,
        "num_hidden_layers": 12,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
    }
    model = rec.load(build(lambda: mixtral(rec, random.Random(105), skew=0.4, **shape), bfloat16))
    optimizer = optim.AdamW(model.parameters(), fused=True)
    for _ in range(24):
        lm_step(model, optimizer, [(4, 2048)])
        rec.step()


def fsdp_streams(rec: Recorder) -> None:
    rec.note(
        model="Llama-2-7B shape (32 layers), one rank of 8, fp32 shards, bf16 compute",
        shapes="batch 2 x 2048 tokens, 12 steps",
        optimizer="AdamW (foreach) on the shards, gradient clipping",
        emulated="FSDP is emulated with module hooks: per-layer all-gather buffers are allocated "
        "on stream 1 (one layer ahead) and used on 0; fp32 reduce-scatter inputs are allocated "
        "on 0 and used on 2; gradient shards are allocated on 2 and used on 0",
    )
    model = build(llama, bfloat16)
    optimizer = optim.AdamW(Sharding(rec, model, world=8).shards, foreach=True)
    for _ in range(12):
        lm_step(model, optimizer, [(2, 2048)])
        rec.step()


def pipeline_varlen(rec: Recorder) -> None:
    rng = random.Random(107)
    steps = [[(2, lognormal(rng, 2000, 0.5, 256, 4096)) for _ in range(8)] for _ in range(12)]
    rec.note(
        model="Llama-2-7B width, pure bf16; rank 1 of 4 pipeline stages, "
        "3 virtual stages of 2 layers",
        shapes="12 steps of 8 micro-batches, each 2 x 256..4096 tokens (seeded)",
        optimizer="AdamW (fused), gradient clipping",
        emulated="the interleaved 1F1B schedule is a thin loop; "
        "sent and received tensors are used on stream 1",
    )
    chunks = rec.load(
        build(lambda: nn.ModuleList(llama(layers=2, vocab=8).model for _ in range(3)), bfloat16)
    )
    optimizer = optim.AdamW(chunks.parameters(), fused=True)
    for shapes in steps:
        pipeline_step(rec, chunks, shapes, stages=4, rank=1)
        update(optimizer)
        rec.sync()
        rec.step()


ALL = (
    gpt2_train,
    llama_lora_varlen,
    llm_decode,
    resnet_train,
    moe_train,
    fsdp_streams,
    pipeline_varlen,
)
