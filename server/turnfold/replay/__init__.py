"""Plays recorded conversations through the engine, to show what turnfold would have saved.

`sources` finds the logs, and the readers in `logs/` turn each into a recording: the calls that the
host made, with the usage that the provider reported. `player` hands each call to an engine of its
own, as the request that `requests` builds, on the log's clock.

The bill as recorded is the log's usage at today's prices. The bill with turnfold starts from that
same usage, and `billing` changes only what folding would have changed. The engine says how much it
removed and how much of the cache that cost; `calibration` converts both to the provider's tokens.

`batch` runs many logs and adds them up in a `report`, from which `advice` draws its conclusion.
"""
