"""From stored records to tables and files."""
