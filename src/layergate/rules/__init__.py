"""Suites and their rules. We compute each metric in the warehouse; GX gives the verdict."""
