"""From the steps that another library takes to our layers."""
