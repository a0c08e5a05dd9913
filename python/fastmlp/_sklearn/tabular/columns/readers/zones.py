"""Time zones, and the names under which a file stores them."""

import datetime
import zoneinfo

from fastmlp._base.types import Numbers

_UTC = "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    """For an IANA name or an offset such as "+02:00". No name stands for UTC."""
    if name in ("", _UTC):
        return datetime.UTC
    if name[0] in "+-":
        return datetime.timezone(datetime.datetime.strptime(name, "%z").utcoffset())  # type: ignore[arg-type]
    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError:
        raise ValueError(f"the time zone {name!r:.60} is not known on this system") from None


def name_of_zone(dates: list[datetime.datetime]) -> str:
    """A zone whose clock shows what these dates show, or else UTC. Empty if they have none."""
    dates = [date for date in dates if date.tzinfo]
    # These are the attributes of zoneinfo's and of pytz's zones.
    names = {getattr(d.tzinfo, "key", None) or getattr(d.tzinfo, "zone", None) for d in dates}
    if len(names) == 1 and (name := names.pop()):
        return str(name)
    offsets = {date.strftime("%z") for date in dates}
    if len(offsets) <= 1:
        return "".join(offsets).replace("+0000", _UTC)
    # Text keeps only the offsets, which change with summer time.
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        if all(date.astimezone(zone).utcoffset() == date.utcoffset() for date in dates):
            return name
    return _UTC


def on_clock_of(zone: datetime.tzinfo, in_utc: Numbers) -> Numbers:
    """What the zone's clock shows at these datetime64."""
    if zone is datetime.UTC:
        return in_utc
    import pandas

    local = pandas.DatetimeIndex(in_utc, tz=datetime.UTC).tz_convert(zone).tz_localize(None)
    clock: Numbers = local.to_numpy()
    return clock
