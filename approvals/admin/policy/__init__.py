"""The pages that edit, try and publish the draft."""
