"""The store in SQL, and its two dialects."""
