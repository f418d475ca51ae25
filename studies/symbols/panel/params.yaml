# `nextbar fetch`, run in this folder, gets the studies' panel.
fetch:
  start: "2010-01-01"
  earnings: false
  yahoo:
    equity: [AAPL, AMZN, GOOGL, JNJ, JPM, MSFT, NVDA, TSLA, WMT, XOM]
    index: [^GDAXI, ^NDX, ^GSPC]
    fx: [AUDUSD=X, EURUSD=X, GBPUSD=X, CHF=X, JPY=X]
    commodity: [ZC=F, GC=F, NG=F, CL=F]
    crypto: [BTC-USD, ETH-USD, LTC-USD, XRP-USD]
    context: [^VIX]
  names: {
    ^GDAXI: GDAXI, ^NDX: NDX, ^GSPC: SPX, ^VIX: VIX, ZC=F: CORN, GC=F: GOLD, CL=F: WTI,
    BTC-USD: BTC, ETH-USD: ETH, LTC-USD: LTC, XRP-USD: XRP}
