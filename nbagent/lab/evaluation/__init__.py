"""Variants over cases, with checks: `evaluate`, what it reads, what it stores, and its report."""
