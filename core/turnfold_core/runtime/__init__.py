"""What any part of the core may need of the process that it runs in.

`background` runs work off the request path, and `callbacks` is how the engine speaks to whoever
runs it. `masking` hides credentials, `paths` says where files live, and `urls` where a server is.
`sequences` finds how far two lists agree.
"""
