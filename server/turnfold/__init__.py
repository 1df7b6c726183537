"""The ways into turnfold: JSON-RPC on stdio, an HTTP proxy and the command line."""

VERSION = "0.3.0"
