{{ layergate_rolling(ref('dws_flights_carrier_daily'), by=['carrier'], sums=['flights', 'late_flights']) }}
