"""The learning rules, one LightningModule each."""
