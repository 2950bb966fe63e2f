//! The errors of geo commands.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GeoError {
    #[error("ERR invalid longitude,latitude pair {0}")]
    OffTheMap(Box<str>),
    #[error("ERR unsupported unit provided. please use M, KM, FT, MI")]
    UnknownUnit,
    #[error("ERR need numeric {0}")]
    NotNumeric(&'static str),
    #[error("ERR {0} cannot be negative")]
    Negative(&'static str),
    #[error("ERR could not decode requested zset member")]
    NoSuchMember,
    #[error("ERR COUNT must be > 0")]
    CountNotPositive,
    #[error("ERR the ANY argument requires COUNT argument")]
    AnyWithoutCount,
    #[error("ERR {0} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")]
    StoreWithDetails(&'static str),
    #[error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {0}")]
    NoCentre(Box<str>),
    #[error("ERR exactly one of BYRADIUS and BYBOX can be specified for {0}")]
    NoShape(Box<str>),
}
