"""The models that turnfold talks about and talks to.

An `Endpoint` is a model and the way to reach it. `registry` makes one from a host's target or from
a model's name, with the settings, a provider's `listing`, and the prices and windows in `catalog`.
`lessons` says what its answers have shown, and `local` whether it is self-hosted.
`caller` asks a model a question, through `http` or through the host.
"""
