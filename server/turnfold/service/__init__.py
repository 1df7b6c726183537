"""Keeps a proxy running without anyone's help. `turnfold run` has its own; all setups share one.

A service is a private folder with a plan in it: a port, and what to forward from there. Whoever
needs the proxy calls `Service.start`, which binds the port and hands the socket to a keeper. The
keeper is a small process that does nothing but hold that socket and start the proxy proper when a
connection is waiting. So when the proxy is killed, upgraded or gone idle, the port is never free
for another program to take, and a request only waits a moment.

A lock is taken once the port is bound, and travels with the socket. While the lock is held, the
port is therefore ours, and nothing has to be sent there to find that out. While an agent runs, a
process of ours beside it holds a copy of the socket (`watch`). An agent that may start without
asking us first checks the port for itself, by its certificate (`tls`).

Everything ends by itself once the plan is deleted or moved to another port, or its owner exits.

Hooks and `run` stand between a user and their agent, so this package imports nothing slow.
"""
