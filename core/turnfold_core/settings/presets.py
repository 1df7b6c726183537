"""Providers that work without being configured."""

from turnfold_core.conversation.jsontext import Json

PRESETS: dict[str, Json] = {
    "anthropic": {
        "api": "anthropic-messages",
        "baseUrl": "https://api.anthropic.com",
        "apiKeyEnv": "ANTHROPIC_API_KEY",
    },
    "openai": {
        "api": "openai-responses",
        "baseUrl": "https://api.openai.com/v1",
        "apiKeyEnv": "OPENAI_API_KEY",
    },
    "google": {
        "api": "google-generative-ai",
        "baseUrl": "https://generativelanguage.googleapis.com/v1beta",
        "apiKeyEnv": "GEMINI_API_KEY",
    },
    "openrouter": {
        "api": "openai-completions",
        "baseUrl": "https://openrouter.ai/api/v1",
        "apiKeyEnv": "OPENROUTER_API_KEY",
    },
    "llama.cpp": {"api": "openai-completions", "baseUrl": "http://127.0.0.1:8080/v1"},
    "ollama": {"api": "openai-completions", "baseUrl": "http://127.0.0.1:11434/v1"},
}
# Newer builds of llama-server listen on another port. It is tried unless `baseUrl` is configured.
SECOND_BASE_URLS = {"llama.cpp": "http://127.0.0.1:9931/v1"}
