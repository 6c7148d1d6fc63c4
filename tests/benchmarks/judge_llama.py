"""The backend `llm:` on a real llama.cpp server. Run as `python -m tests.benchmarks.judge_llama DATA`.

It needs the extra `local`, the package `gguf` and micromamba. The model is too small to judge well: this shows that
a real server takes the requests, and that its replies are read.
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import safetensors.torch

from evx.plugins.judge import evaluate_dataset
from tests.support import servers, tools

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert(source, target):
    """From safetensors to llama.cpp's own format."""
    config, settings = (json.loads((source / f"{name}.json").read_text()) for name in ("config", "tokenizer_config"))
    words = json.loads((source / "tokenizer.json").read_text())["model"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens := sorted(words["vocab"], key=words["vocab"].get))
    writer.add_token_types([3 if token.startswith("<|") else 1 for token in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in words["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(settings["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.torch.load_file(source / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotary halves of a head differently.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(
            names.get_name(name, [".weight"]), (tensor.half() if tensor.ndim > 1 else tensor.float()).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(data):
    program, port = tools.from_conda("llama.cpp=*=cpu*") / "llama-server", servers.free_port()
    with servers.data_folder("llama") as folder:
        convert(
            Path(huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"])),
            folder / "m.gguf",
        )
        argv = [program, "-m", "m.gguf", "--port", str(port), "-c", "2048", "-np", "1", "-t", "1"]
        with servers.serving(argv, folder, {"HOME": str(folder)}, f"http://127.0.0.1:{port}/health"):
            backend = f"llm:{MODEL}?baseUrl=http://127.0.0.1:{port}/v1&timeoutSeconds=900"
            rows = [json.loads(line) for line in (data / "labelled/grounded_begin.jsonl").read_text().splitlines()[:2]]
            rows.append(rows[0] | {"contexts": [" ".join(map(str, range(600)))]})  # Too long for the server.
            report = evaluate_dataset(rows, "faithfulness,answer_relevancy,refusal", backend, 1)
    print(report, *{result.error for each in report.reports for result in each} - {None}, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
