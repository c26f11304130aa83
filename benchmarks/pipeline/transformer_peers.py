"""The peers of `--model=transformer`. This file imports nothing of ours, so another Python can run it.

  python transformer_peers.py PEER JOB.json RESULT.json

A job holds `encoder`, `texts`, `labels` and `tests`, which are lists of texts by name.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression

MOST_TOKENS, BATCH, PASSES = 128, 32, 2
STATIC_MODEL = "minishlab/potion-base-32M"  # Model2Vec's own default.
# Other processors emulate bfloat16, which would make a peer look slow.
BFLOAT16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
# A peer gives its function from texts to answers, and the network whose weights it would ship.
type Trained = tuple[Callable[[list[str]], Any], torch.nn.Module]


class Encoder(torch.nn.Module):
    """Gives the mean of each text's token vectors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.network = transformers.AutoModel.from_pretrained(name)

    def forward(self, texts: list[str]) -> torch.Tensor:
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=MOST_TOKENS)
        batch = batch.convert_to_tensors("pt")
        with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
            tokens = self.network(**batch).last_hidden_state.float()
        mask = batch["attention_mask"][..., None]
        return (tokens * mask).sum(1) / mask.sum(1)

    @torch.no_grad()
    def embed(self, texts: list[str]) -> torch.Tensor:
        """Sorts the texts by their counts of tokens, so that little is padded."""
        self.eval()
        order = np.argsort([len(ids) for ids in self.tokenizer(texts)["input_ids"]])
        batches = (order[start : start + BATCH] for start in range(0, len(texts), BATCH))
        return torch.cat([self([texts[row] for row in rows]) for rows in batches])[np.argsort(order)]


def probe(vectors: torch.Tensor, labels: list[str]) -> tuple[Callable, LogisticRegression]:
    """Logistic regression on frozen vectors, and the function that centres and scales them."""
    centre, spread = vectors.mean(0), vectors.std(0)

    def scaled(vectors: torch.Tensor) -> torch.Tensor:
        return (vectors - centre) / spread

    return scaled, LogisticRegression(alpha=1 / 0.03, max_iter=1000).fit(scaled(vectors), labels)


def frozen(name: str, texts: list[str], labels: list[str]) -> Trained:
    encoder = Encoder(name)
    scaled, regression = probe(encoder.embed(texts), labels)
    return lambda test: regression.predict(scaled(encoder.embed(test))), encoder


def frozen_confidence(name: str, texts: list[str], labels: list[str]) -> Trained:
    """Gives the top probability in place of the label."""
    encoder = Encoder(name)
    scaled, regression = probe(encoder.embed(texts), labels)
    return lambda test: regression.predict_proba(scaled(encoder.embed(test))).max(axis=1), encoder


def tuned(name: str, texts: list[str], labels: list[str]) -> Trained:
    """Starts from the frozen encoder's regression, and then trains all but the embeddings."""
    encoder = Encoder(name)
    scaled, regression = probe(encoder.embed(texts), labels)
    classes, kernel, bias = regression.classes_, regression.coef_, regression.intercept_
    if len(classes) == 2:
        kernel, bias = np.vstack([-kernel, kernel]) / 2, np.append(-bias, bias) / 2
    head = torch.nn.Linear(kernel.shape[1], len(classes))
    head.load_state_dict({"weight": torch.tensor(kernel), "bias": torch.tensor(bias)})
    encoder.network.embeddings.requires_grad_(False)
    weights = [weight for weight in (*encoder.parameters(), *head.parameters()) if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-4, fused=True)
    batches = [rows for _ in range(PASSES) for rows in torch.randperm(len(texts)).split(BATCH)]
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    targets = torch.tensor(np.searchsorted(classes, labels))
    encoder.train()
    for rows in batches:
        logits = head(scaled(encoder([texts[row] for row in rows])))
        torch.nn.functional.cross_entropy(logits, targets[rows]).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return lambda test: classes[head(scaled(encoder.embed(test))).argmax(1).numpy()], encoder


def setfit(name: str, texts: list[str], labels: list[str]) -> Trained:
    """Trains on 20 pairs of each kind for each text, as its paper does."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model, rows = SetFitModel.from_pretrained(name), Dataset.from_dict({"text": texts, "label": labels})
    precision = torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16, cache_enabled=False)
    with tempfile.TemporaryDirectory() as scratch, precision:
        arguments = TrainingArguments(scratch, num_iterations=20, save_strategy="no", report_to="none")
        Trainer(model, arguments, train_dataset=rows).train()
    return model.predict, model.model_body


def model2vec(name: str, texts: list[str], labels: list[str]) -> Trained:
    """Its own classifier with its defaults, which trains the token vectors and a hidden layer."""
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_pretrained(STATIC_MODEL).fit(texts, labels)
    return model.predict, model


def model2vec_frozen(name: str, texts: list[str], labels: list[str]) -> Trained:
    """Logistic regression on its untouched vectors, which needs no rows to be held out."""
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_pretrained(STATIC_MODEL)
    encode = model.to_static_model().encode
    scaled, regression = probe(torch.tensor(encode(texts)), labels)
    return lambda test: regression.predict(scaled(torch.tensor(encode(test)))), model


def main() -> None:
    peers = frozen, frozen_confidence, tuned, setfit, model2vec, model2vec_frozen
    peer = {each.__name__: each for each in peers}[sys.argv[1]]
    job = json.loads(Path(sys.argv[2]).read_text())
    torch.manual_seed(0)
    started = time.perf_counter()
    predict, network = peer(job["encoder"], job["texts"], job["labels"])
    seconds, answers = {"training": time.perf_counter() - started}, {}
    for name, test in job["tests"].items():
        started = time.perf_counter()
        answers[name] = [str(label) for label in predict(test)]
        seconds[name] = time.perf_counter() - started
    megabytes = sum(weight.nbytes for weight in network.parameters()) / 1e6
    Path(sys.argv[3]).write_text(json.dumps({"answers": answers, "seconds": seconds, "megabytes": megabytes}))


if __name__ == "__main__":
    main()
