"""Models for a real llama-server: two toys with random weights, and SmolLM2."""

import json
import os
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARCHITECTURES = {"plain": "llama", "hybrid": "qwen35"}  # the second is partly recurrent

# ChatML. Like Qwen's, it drops earlier reasoning unless asked to preserve it.
TEMPLATE = """\
{%- if tools %}{{ '<|im_start|>tools\\n' + (tools | tojson) + '<|im_end|>\\n' }}{% endif -%}
{%- for m in messages -%}
{{ '<|im_start|>' + m.role + '\\n' }}
{%- if m.reasoning_content and preserve_thinking -%}
{{ '<think>' + m.reasoning_content + '</think>' }}
{%- endif %}{{ m.content + '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif -%}"""

WIDTH, HEADS, HEAD, FEED = 64, 2, 32, 128


def write_toy(kind, path):
    """Half a megabyte, with one token for each byte. It babbles letters."""
    writer = gguf.GGUFWriter(path, ARCHITECTURES[kind])
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED)
    writer.add_block_count(2)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_dimension_count(HEAD)
    writer.add_layer_norm_rms_eps(1e-5)
    vocabulary = [*_byte_tokens(), "~~", "<|im_start|>", "<|im_end|>"]
    _add_tokenizer(writer, "gpt-2", vocabulary, {257, 258}, ["~ ~"], 257, 258, TEMPLATE)
    if kind == "hybrid":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(WIDTH)
        writer.add_ssm_state_size(HEAD)
        writer.add_ssm_time_step_rank(HEADS)
        writer.add_ssm_group_count(HEADS)
        writer.add_uint32("qwen35.full_attention_interval", 2)
        writer.add_tensor("blk.0.ssm_dt.bias", np.zeros(HEADS, np.float32))
        writer.add_tensor("blk.0.ssm_a", -np.ones(HEADS, np.float32))
    random = np.random.default_rng(0)
    for name, shape in _toy_shapes(kind, len(vocabulary)).items():
        weights = random.normal(0, 0.1, shape) if len(shape) > 1 else np.ones(shape)
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    output = np.zeros((len(vocabulary), WIDTH), np.float32)
    output[ord("a") : ord("z") + 1] = random.normal(0, 3, (26, WIDTH))
    writer.add_tensor("output.weight", output)
    _finish(writer)


def smol():
    """Downloads and converts it once, into the folder of tools."""
    tools = Path(os.environ.get("TURNFOLD_TOOLS") or Path.home() / ".cache" / "turnfold-tools")
    path = tools / "smollm2-135m-instruct-q8.gguf"
    if not path.exists():
        tools.mkdir(parents=True, exist_ok=True)
        files = ["config.json", "tokenizer*.json", "model.safetensors"]
        unfinished = path.with_suffix(f".{os.getpid()}")
        _convert(Path(snapshot_download(SMOL, allow_patterns=files)), unfinished)
        unfinished.replace(path)
    return path


def _byte_tokens():
    """GPT-2's spelling: a byte that does not print is moved past 255."""
    hidden = [*range(33), *range(127, 161), 173]
    return [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


def _toy_shapes(kind, vocabulary):
    square = (WIDTH, WIDTH)
    shared = {"attn_norm": (WIDTH,), "ffn_down": (WIDTH, FEED)}
    shared |= {"ffn_gate": (FEED, WIDTH), "ffn_up": (FEED, WIDTH)}
    attention = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), square)
    blocks = [shared | attention | {"ffn_norm": (WIDTH,)}] * 2
    if kind == "hybrid":
        shared |= {"post_attention_norm": (WIDTH,)}
        recurrent = {"attn_qkv": (3 * WIDTH, WIDTH), "attn_gate": square, "ssm_out": square}
        recurrent |= {"ssm_conv1d": (3 * WIDTH, 4), "ssm_norm": (HEAD,)}
        recurrent |= {"ssm_beta": (HEADS, WIDTH), "ssm_alpha": (HEADS, WIDTH)}
        gated = {"attn_q": (2 * WIDTH, WIDTH), "attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
        blocks = [shared | recurrent, shared | attention | gated]
    shapes = {f"blk.{n}.{name}": block[name] for n, block in enumerate(blocks) for name in block}
    return {"token_embd": (vocabulary, WIDTH), "output_norm": (WIDTH,), **shapes}


def _convert(folder, path):
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    ids = tokenizer["model"]["vocab"]
    _add_tokenizer(
        writer,
        "smollm",
        sorted(ids, key=ids.get),
        {token["id"] for token in tokenizer["added_tokens"] if token["special"]},
        [
            pair if isinstance(pair, str) else " ".join(pair)
            for pair in tokenizer["model"]["merges"]
        ],
        config["bos_token_id"],
        config["eos_token_id"],
        chat["chat_template"],
    )
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, weights in _bfloat16_tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary halves
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, q8), raw_dtype=q8)
        else:
            writer.add_tensor(name, weights)
    _finish(writer)


def _bfloat16_tensors(path):
    """The safetensors library cannot hand this type to NumPy."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(bytes(data[:8]), "little")
    for name, tensor in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert tensor["dtype"] == "BF16"
            first, last = (start + offset for offset in tensor["data_offsets"])
            bits = np.asarray(data[first:last]).view("<u2").astype(np.uint32) << 16
            yield name, bits.view(np.float32).reshape(tensor["shape"])


def _add_tokenizer(writer, splitter, tokens, special, merges, bos, eos, template):
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(tokens))]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(bos)
    writer.add_eos_token_id(eos)
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
