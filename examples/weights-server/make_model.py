"""Saves a model of random weights in shards. Usage: make_model.py numpy|llama FOLDER VERSION"""

import importlib
import json
import sys
from pathlib import Path

kind, folder, version = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
folder.mkdir(exist_ok=True)
importlib.import_module(f"{kind}_net").save_random(folder, seed=version)

index = folder / "model.safetensors.index.json"
index.write_text(json.dumps({**json.loads(index.read_text()), "metadata": {"version": version}}))
