"""What a rule knows of earlier days and builds."""
