"""Brings the record of a model up to date in its first build by this version. No later build comes here."""
