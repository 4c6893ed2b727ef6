"""Which days each model holds and which it owes. The record is in the warehouse, beside the rows."""
