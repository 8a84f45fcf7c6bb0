"""Posts incidents to a webhook.

`ledger` decides what is news and `payloads` words it. A post is saved in the `memory` before `delivery` sends it, and
leaves the memory only once the receiver has accepted it. `notifier` drives all four.
"""
