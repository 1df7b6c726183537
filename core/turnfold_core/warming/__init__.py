"""Keeps a provider's prompt cache alive through a pause, for users who have asked for that.

A cache entry lasts a few minutes from its last use, and writing it again costs many times what
reading it does. A keep-alive is the last request, sent again just before the entry would expire,
asking for no output. It is a bet, lost if the conversation does not go on in time.

`eligibility` says which requests may have one. `policy` says how many a pause is worth, and keeps
a session's losses within an allowance. Both are pure, and `replay` prices logs with them.
`warmer` holds the timers, and sends each keep-alive by the `channel` that its request took. It
notes in `idle_spells` how long each pause lasted, and the policy learns from those.
"""
