"""The engine behind HTTP, for agents that have no request hook.

`relay` takes each request that `admission` lets in, and finds its route. One that asks a model
for a reply becomes a `ModelCall`: `projects` works out whose it is, that project's engine rewrites
it, and the engine hears how the provider answered. Anything else goes to the `upstream` as it came.

`turnfold proxy` runs this in a terminal. For `run` and `setup`, a keeper (`turnfold.service`)
starts it as `python -m turnfold.proxy`, with a socket that is already listening.
"""
