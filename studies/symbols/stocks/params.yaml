# `nextbar fetch`, run in this folder, gets the studies' stocks and their earnings dates.
fetch:
  start: "2010-01-01"
  yahoo:
    equity: [
      ADI, ALGN, AXP, BA, BAC, BEN, BXP, CAG, CHD, CMI, CSCO, CTRA, CVS, DVN, EA, ECL, EMR, EQT, EW, F,
      FDS, FSLR, GL, GS, HAL, HBAN, HD, ISRG, JKHY, KMX, L, MA, MHK, MNST, MO, MRK, MS, MSCI, NOC, NTAP,
      ORLY, PEG, PFG, PHM, PNC, PTC, SBUX, SNPS, TECH, TFC, TT, UAL, UNH, URI, V, VZ, WEC, WM, WST, WTW]
