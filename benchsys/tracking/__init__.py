"""From a history to alerts: detecting, confirming, bisecting."""
