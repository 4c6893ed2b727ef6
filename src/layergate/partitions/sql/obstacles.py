"""Why a day of a model can need all of a table, and what would make it need less."""

NOT_DECLARED = "it is not read through layergate_days"
COMPUTED = "the model's day is computed, and is not plainly a column of an input"
NOT_JOINED = "it is not joined on the day"
NO_CALENDAR = "the days that it is joined to come from a table that is read whole"
SUBQUERY = "a subquery reads it"
WINDOW = "a window function reaches across days"
DISTINCT_ON = "`distinct on` picks rows across days"
LIMIT = "a limit or a sample picks rows across days"
ROLLUP = "a rollup adds up several days"
MACRO = "a macro that it calls holds a window function, or is beyond what layergate can follow"
UNREADABLE = "its SQL is beyond what layergate can follow"

_ON_TOP = "Move that step to a plain table that reads this model."
CURES = {
    COMPUTED: "Compute the day in a model upstream, and select that column as it is.",
    NOT_JOINED: "Join it on the same day, on a range of earlier days, or, for a zipper, as of the day.",
    NO_CALENDAR: "Read that table through layergate_days too.",
    SUBQUERY: "Write the subquery as a join on the day.",
    WINDOW: "Add the day to its `partition by`, or give it a frame such as `range interval '6' day preceding`.",
    DISTINCT_ON: "Add the day to its list.",
    LIMIT: _ON_TOP,
    ROLLUP: _ON_TOP,
    MACRO: "Write that part out in the model, or in a dbt macro.",
    UNREADABLE: _ON_TOP,
}


def explained(table: str, obstacle: str) -> str:
    return f"Any change to {table} redoes every day, because {obstacle}. {CURES[obstacle]}"
