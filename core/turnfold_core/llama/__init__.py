"""What turnfold knows and does about a llama.cpp server."""
