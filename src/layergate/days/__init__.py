"""Which days each model holds and which it owes. The record is in the warehouse and commits with the rows."""
