"""One module for each RL framework. Importing one is the only thing that makes rolloutwatch import its framework.

An adapter reports what the trainer will train on, before None becomes 0.0. It keeps the user's own hooks working,
changes no result, and runs its own code under `never_raising`.
"""
