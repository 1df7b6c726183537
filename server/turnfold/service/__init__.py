"""Keeps a proxy running without anyone's help. `turnfold run` has its own; all setups share one.

A service is a private folder with a plan in it: a port, and the routes to serve there. Whoever
needs the proxy calls `Service.start`, which binds the port and hands the socket to a keeper. The
keeper is a small process that does nothing but hold that socket and start the proxy proper when a
connection is waiting. So when the proxy is killed, upgraded or gone idle, the port is never free
for another program to take, and a request only waits a moment.

A lock travels with the socket, and the kernel releases both together. While the lock is held,
the port is therefore ours, and nothing has to be sent there to find that out.

Everything ends by itself once the plan is deleted or moved to another port, or its owner exits.

Hooks and `run` stand between a user and their agent, so this package imports nothing slow.
"""
