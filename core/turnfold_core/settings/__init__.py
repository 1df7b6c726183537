"""The settings in force, and how they are read and changed.

`layers` merges the defaults (`schema`, `presets`), each settings file and the host's options, key
by key, and reads a file again when it changes. Before a layer is merged, `mistakes` removes its
malformed values, and `trust` removes what a cloned project may not say. Both report what they
removed. `files` reads and writes one file, and `jsonc` keeps its comments through a write.
While a file is broken, every process uses the copy of it that `last_good` keeps.
"""
