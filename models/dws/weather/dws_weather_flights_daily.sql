{{ layergate_breakdown(
    ref('tmp_flights_with_weather'),
    by=['conditions'],
    measures={
        'flights': 'count(*)',
        'cancelled_flights': 'count(*) filter (where is_cancelled)',
        'late_flights': 'count(*) filter (where is_late)',
    }
) }}
