"""`--races`: the calls that the tests made, from two threads on one object."""
