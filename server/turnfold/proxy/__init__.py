"""The engine behind HTTP, for agents that have no request hook.

`relay` takes each request that `admission` lets in, and finds its forwarding. One that asks a model
for a reply goes to `model_call`: `projects` works out whose it is, that project's engine rewrites
it, and the engine hears how the provider answered. Anything else goes to the `upstream` as it came,
and so do WebSockets (`sockets`). A request for AWS is signed again, if `signing` allows.

`turnfold proxy` runs this in a terminal. For `run` and `setup`, a keeper (`turnfold.service`)
starts it as `python -m turnfold.proxy`, with a socket that is already listening.
"""
