"""What real `groundwatch serve` processes take and achieve under load."""
