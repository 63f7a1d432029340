-- Adds each model call's price. An answered call with no usage or no rate is unpriced, never free.
WITH
    kind = 'model' AND bitAnd(flags, $REPLAYED) = 0 AS billed,
    bitAnd(flags, $HAS_USAGE) != 0 AS has_usage,
    toUInt32(toUnixTimestamp(started_at) % 86400) AS second_of_day,
    arrayLast(
        r -> r.from_second <= second_of_day AND r.from_input_tokens <= input_tokens, day_rates
    ) AS rate
SELECT
    * EXCEPT (rate_day, rate_provider, rate_model, day_rates),
    kind = 'model' AND (outcome = 'completed' OR bitAnd(flags, $BLOCKED) != 0) AS answered,
    billed AND if(has_usage, empty(day_rates), answered) AS unpriced,
    if(
        billed AND has_usage,
        greatest(toInt64(input_tokens) - cache_read_tokens - cache_write_tokens, 0) * rate.input
            + cache_read_tokens * rate.cache_read
            + greatest(toInt64(cache_write_tokens) - cache_write_1h_tokens, 0) * rate.cache_write
            + cache_write_1h_tokens * rate.cache_write_1h
            + greatest(toInt64(output_tokens) - reasoning_tokens, 0) * rate.output
            + reasoning_tokens * rate.reasoning
            + rate.request,
        0
    ) AS cost_usd
FROM ($spans) AS placed
LEFT JOIN (
    SELECT day AS rate_day, provider AS rate_provider, model AS rate_model, rates AS day_rates
    FROM rates FINAL
    WHERE $rate_days
) AS known ON toDate(started_at) = rate_day AND provider = rate_provider AND name = rate_model
