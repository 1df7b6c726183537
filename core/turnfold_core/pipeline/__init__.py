"""Takes a request through the features, and a reply back to them.

    Received → checkpoint → folded spans → traces → slot → Sent

`outgoing` runs those stages. Each takes a value and returns a new one, and none knows of another.
`incoming` reads the provider's reply and ends the turn, and `refusals` repairs a request that the
provider would not take, with the retry that `remedies` chooses. However a request ends, it goes
through `endings`. `wiring` builds the features, and gives each what it needs of the others.

What changes over time has one owner. An `Exchange` knows how far one request has got. An
`OpenSession` holds a session's recent exchanges, and its `Timeline` tells the session's
conversations apart by their content, and knows when each last used the provider's cache. The
`Announcer` knows which status the host saw last.
"""
