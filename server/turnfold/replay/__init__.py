"""Plays recorded conversations through the engine, to show what turnfold would have saved.

`sources` finds the logs, and the readers in `logs/` turn each into a recording: the calls that the
host made, with the usage that the provider reported. `claude_terms` can restate one for another
model or plan. `player` gives each recording an engine of its own, and `session` hands that each
call, as the request that `requests` builds, on the log's clock.

The bill as recorded is the log's usage at today's prices. The bill with turnfold starts from that
same usage, and `billing` changes only what turnfold would have changed. What the engine sent shows
how much it removed and how much of the cache that cost; `calibration` converts both to the
provider's tokens. To that come the requests that only turnfold would have caused: the agent's
`rereads`, and in a second playing the `keep_alives`.

`pricing` and `outcome` price one conversation. `batch` runs many and adds them up in a `report`,
from which `advice` draws its conclusion.
"""
