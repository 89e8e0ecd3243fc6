"""What inputs mean. The sequencer turns them into updates, with no arithmetic."""
