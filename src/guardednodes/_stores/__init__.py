"""The stores, and the migration between their formats. No rule of the protocol lives here."""
