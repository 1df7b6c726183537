"""What a provider's prompt cache holds, and what requests cost under it. Everything here is pure.

A `Tariff` turns a usage into dollars. `CacheTerms` are a tariff as one request meets it: what a
read and a write weigh against plain input, and how long an entry lasts. A subscription's meter is
a second set of terms. `CacheContents` are the prefixes that earlier requests have left, and say
what the next would read and write, for as long as the terms say that they are warm.

The planner, the live bill and `replay` all reckon with these, so they cannot disagree.
"""
