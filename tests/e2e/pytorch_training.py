"""Prints the loss and the gradients' norm of three steps of PyTorch's, for each checkpoint."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM

tokens = torch.tensor(json.loads(sys.argv[1]))
for folder in sys.argv[2:]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    figures = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        norm = torch.nn.utils.get_total_norm([p.grad for p in model.parameters()])
        optimizer.step()
        figures += [loss.item(), norm.item()]
    print(json.dumps(figures))
