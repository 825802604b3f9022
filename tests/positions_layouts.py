"""Position files in the layouts of brokers and funds. The names and numbers are invented."""

from typing import NamedTuple

# The latest prices are ALFA 90, BETA 80 and GAMA 100; see MARKET in positions_fixtures.py.
LONG_BOOK = frozendict(ALFA=9000, BETA=4000)
LONG_SHORT_BOOK = frozendict(ALFA=9000, BETA=-4000)


class Layout(NamedTuple):
    text: str
    amounts: dict = LONG_BOOK
    keywords: dict = frozendict()
    unpriced: tuple = ()  # the amounts of the positions that need `exclude_unpriced`


DEVELOPMENT_LAYOUTS = {
    "fidelity": Layout(
        "Account Number,Account Name,Symbol,Description,Quantity,Last Price,Last Price Change,"
        "Current Value,Today's Gain/Loss Dollar,Percent Of Account,Cost Basis Total,Type\n"
        "X1,Individual,SPAXX**,HELD IN MONEY MARKET,,,,$700.00,,5.1%,,Cash,\n"
        "X1,Individual,ALFA,ALFA WORKS,100,$90.00,+$1.00,$9000.00,+$100.00,65%,$8500.00,Cash,\n"
        "X1,Individual,BETA,BETA MILLS,-50,$80.00,-$1.00,-$4000.00,+$50.00,29%,$4100.00,Short,\n"
        "X1,Individual,ZETA,ZETA CASH COWS,10,$30.00,-$1.00,$300.00,-$10.00,2%,$310.00,Cash,\n"
        "X1,Individual,Pending Activity,,,,,$25.00,,,,\n\n"
        '"The data and information in this spreadsheet is provided for your use only."\n\n'
        '"Date downloaded Jul-12-2024 5:01 p.m ET"\n',
        LONG_SHORT_BOOK,
        unpriced=(300,),
    ),
    "schwab": Layout(
        '"Positions for account Individual ...123 as of 04:15 PM ET, 2024/07/12"\n\n'
        '"Symbol","Description","Qty (Quantity)","Price","Price Chng % (Price Change %)",'
        '"Mkt Val (Market Value)","Cost Basis","% of Acct (% of Account)","Security Type",\n'
        '"ALFA","ALFA WORKS","100","$90.00","0.5%","$9,000.00","$8,500.00","63%","Equity",\n'
        '"BETA","BETA MILLS","50","$80.00","-1%","$4,000.00","Incomplete","28%","Equity",\n'
        '"ALFA 01/17/2025 100.00 C","CALL ALFA WORKS","2","$3.10","--","$620.00","$410.00","4%",'
        '"Option",\n'
        '"Cash & Cash Investments","--","--","--","--","$500.00","--","4%",'
        '"Cash and Money Market",\n'
        '"Account Total","--","--","--","--","$14,120.00","--","--","--",\n',
        unpriced=(620,),
    ),
    "interactive_brokers_statement": Layout(
        "Statement,Header,Field Name,Field Value\nStatement,Data,Title,Activity Statement\n"
        "Change in NAV,Header,Field Name,Field Value\nChange in NAV,Data,Starting Value,12000\n"
        "Mark-to-Market Performance Summary,Header,Asset Category,Symbol,Prior Quantity,"
        "Current Quantity,Prior Price,Current Price\n"
        "Mark-to-Market Performance Summary,Data,Stocks,ALFA,90,100,85,90\n"
        "Mark-to-Market Performance Summary,Data,Stocks,GAMA,10,0,99,100\n"
        "Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Open,Quantity,Mult,"
        "Cost Price,Cost Basis,Close Price,Value,Unrealized P/L,Code\n"
        "Open Positions,Data,Summary,Stocks,USD,ALFA,-,100,1,85,8500,90,9000,500,\n"
        'Open Positions,Data,Lot,Stocks,USD,ALFA,"2024-02-10, 15:10:44",60,,80,'
        "4800,90,5400,600,ST\n"
        'Open Positions,Data,Lot,Stocks,USD,ALFA,"2024-03-11, 15:10:44",40,,92,3700,90,3600,-100,\n'
        "Open Positions,Total,,Stocks,USD,,,,,,8500,,9000,500,\n"
        "Open Positions,Data,Summary,Stocks,EUR,BETA,-,50,1,82,4100,80,4000,-100,\n"
        "Open Positions,Total,,Stocks,EUR,,,,,,4100,,4000,-100,\n"
        "Open Positions,Total,,Stocks,USD,,,,,,5125,,5000,-125,\n"
        "Forex Balances,Header,Asset Category,Currency,Description,Quantity,Cost Price,"
        "Cost Basis in USD,Close Price,Value in USD,Code\n"
        "Forex Balances,Data,Forex,USD,EUR,200,1.2,-240,1.25,250,\n"
        "Forex Balances,Data,Forex,USD,USD,700,1,-700,1,700,\n"
        "Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Date/Time,Quantity,"
        "T. Price,Proceeds,Code\n"
        'Trades,Data,Order,Stocks,USD,GAMA,"2024-07-02, 10:00:00",-10,100,1000,C\n'
        "Transfers,Header,Asset Category,Currency,Symbol,Date,Direction,Qty,Market Value\n"
        "Transfers,Data,Stocks,USD,ALFA,2024-07-01,In,10,880\n"
        "Dividends,Header,Currency,Date,Description,Amount\n"
        "Dividends,Data,USD,2024-05-15,ALFA Cash Dividend,22\n",
        {"ALFA": 9000, "BETA": 5000, "EUR": 250},
        {"base_currency": "USD"},
    ),
    "etrade": Layout(
        "Account Summary\nAccount,Net Account Value,Total Gain $,Cash Purchasing Power\n"
        "Brokerage -1234,14000.00,400,500\n\nView Summary - All Positions\nFilters applied: \n"
        "Symbol,Security type(s),Sort by,Sort order,\n,All,Symbol,Asc,\n\n"
        "Symbol,Last Price $,Change $,Change %,Quantity,Price Paid $,Total Gain $,Value $\n"
        "ALFA,90,1,1.1,100.0000,85,500,9000.0000\n     02/06/2023,90,1,1.1,100.0000,85,500,9000.0\n"
        "BETA,80,-1,-1.2,50.0000,82,-100,4000.0000\nVMFXX,1.00,0,0,500.0000,1.00,.0000,500.0000\n"
        "CASH,,,,,,,500.00,\nTOTAL,,,,,12600,400,14000.00,"
        "\n\nGenerated at Jul 12 2024 05:00 PM ET\n"
    ),
    "ishares": Layout(
        'Example ETF\nFund Holdings as of,"Jul 12, 2024"\nShares Outstanding,"1,000.00"\n'
        'Stock,"-"\n\xa0\nTicker,Name,Sector,Asset Class,Market Value,Weight (%),Notional Value,'
        "Quantity,Price,Location,Currency,FX Rate,Market Currency\n"
        '"ALFA","ALFA WORKS","Energy","Equity","9,000.00","68.7","9,000.00","100.00","90.00",'
        '"United States","USD","1.00","USD"\n'
        '"BETA","BETA MILLS","Materials","Equity","4,000.00","30.5","4,000.00","7,500.00","0.53",'
        '"Japan","USD","150.00","JPY"\n'
        '"USD","USD CASH","Cash and/or Derivatives","Cash","100.00","0.8","100.00","100.00",'
        '"100.00","United States","USD","1.00","USD"\n'
        '"ESU4","INDEX SEP 24","Cash and/or Derivatives","Futures","0.00","0.00","280.00","1.00",'
        '"5.60","-","USD","1.00","USD"\n\xa0\n"The content contained herein is an example."\n',
        keywords={"base_currency": "USD"},
        unpriced=(280,),
    ),
    "degiro": Layout(
        "Product,Symbol/ISIN,Amount,Closing,Local value,,Value in EUR\n"
        'CASH & CASH FUND & FTX CASH (EUR),,,,EUR,"150,00","150,00"\n'
        'Alfa Works,ALFA,100,"90,00",USD,"9000,00","7200,00"\n'
        'Beta Mills,BETA,50,"80,00",EUR,"4000,00","4000,00"\n',
        {"ALFA": 7200, "BETA": 4000},
        {"base_currency": "EUR"},
    ),
    "vanguard": Layout(
        "Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,\n"
        "1,Alfa Total Stock Market,ALFA,100,90,9000,\n1,Beta Mills,BETA,50,80,4000,\n"
        "1,FEDERAL MONEY MARKET INVESTOR,VMFXX,55,1,55,\n\n\n"
        "Account Number,Trade Date,Transaction Type,Investment Name,Symbol,Shares,Net Amount,\n"
        "1,01/15/2024,Buy,Gama Foods,GAMA,10,-700,\n1,02/15/2024,Buy,Beta Mills,BETA,10,-700,\n"
        "1,03/15/2024,Buy,Alfa Total Stock Market,ALFA,10,-700,\n"
    ),
    "ark": Layout(
        "date,fund,company,ticker,cusip,shares,market value ($),weight (%)\n"
        '07/12/2024,GAMA,"ALFA WORKS",ALFA,000000001,"100","$9,000.00",69.23%\n'
        '07/12/2024,GAMA,"BETA MILLS",BETA,000000002,"50","$4,000.00",30.77%\n'
        '"Investors should carefully consider the objectives, risks, charges and expenses."\n'
    ),
    "spdr": Layout(
        "Fund Name:,Example ETF Trust\nTicker Symbol:,GAMA\nHoldings:,As of 12-Jul-2024\n\n"
        "Name,Ticker,Identifier,SEDOL,Weight,Sector,Shares Held,Local Currency\n"
        "ALFA WORKS,ALFA,000000001,2000001,68.7,-,100,USD\n"
        "BETA MILLS,BETA,000000002,2000002,30.5,-,50,USD\n"
        "US DOLLAR,-,CASH_USD,-,0.8,-,100,USD\n\nPast performance is not a reliable indicator.\n"
    ),
    "zerodha_kite": Layout(
        "Instrument,Qty.,Avg. cost,LTP,Invested,Cur. val,P&L,Net chg.\n"
        "ALFA,100,85,90,8500,9000,500,5.9\nBETA,50,82,80,4100,4000,-100,-2.4\n"
    ),
}

FURTHER_LAYOUTS = {
    "merrill": Layout(
        '"COB Date","Security #","Symbol","CUSIP #","Security Description","Account Nickname",'
        '"Account Registration","Account #","Quantity","Price ($)","Value ($)",'
        '"Unrealized Gain/Loss ($)","Accrued Interest ($)"\n'
        '"7/12/2024","00380","ALFA","00000F101","ALFA WORKS","--","CMA","4X-1","100","90.00",'
        '"9,000.00","(1,823.33)","--"\n'
        '"7/12/2024","00415","BETA","00000F102","BETA MILLS","--","CMA","4X-1","50","80.00",'
        '"4,000.00","3.25","--"\n'
        '"7/12/2024","99000","--","990000916","ML DIRECT DEPOSIT PROGRM","--","CMA","4X-1","310",'
        '"1.00","310.00","--","--"\n'
    ),
    "trading_212": Layout(
        '"Slice","Name","Invested value","Value","Result","Owned quantity","Dividends gained",'
        '"Dividends cash","Dividends reinvested"\n'
        '"ALFA","Alfa Works","8500","9000","500","100","0","0","0"\n'
        '"BETA","Beta Mills","4100","4000","-100","50","0","0","0"\n'
        '"Total","My pie","12600","13000","400","-","0","0","0"\n'
    ),
    "invesco": Layout(
        "Fund Ticker,Security Identifier,Holding Ticker,Shares/Par Value,MarketValue,Weight,Name,"
        "Class of Shares,Sector,Date\n"
        'GAMA,000000001,ALFA ,100,"9,000.00",69.2,Alfa Works,Common Stock,Energy,07/12/2024\n'
        'GAMA,000000002,BETA ,50,"4,000.00",30.8,Beta Mills,Common Stock,Materials,07/12/2024\n'
    ),
    "hargreaves_lansdown": Layout(
        "Stocks & Shares ISA, , , ,\nClient Name:,A Person, , ,\nClient Number:, 1234567, , ,\n"
        'Spreadsheet created at,12-07-2024 19:11, , ,\n\nStock value:,"130.00", , ,\n'
        'Total cash:,"250.00", , ,\nTotal value:,"380.00", , ,\n\n'
        "Code,Stock,Units held,Price (pence),Value (£),Cost (£),Gain/loss (£),Gain/loss (%),\n"
        '"ALFA","Alfa Works Ordinary 2p","100","90.00","90.00","85.00","5.00","5.9"\n'
        '"BETA","Beta Mills Ordinary 5p","50","80.00","40.00","41.00","-1.00","-2.4"\n'
        '"","Totals","","","130.00","126.00","4.00","3.2"\n',
        {"ALFA": 90, "BETA": 40},
    ),
    "avanza": Layout(
        "Kontonummer;Namn;Kortnamn;Volym;Marknadsvärde;GAV (SEK);GAV;Valuta;Land;ISIN;Marknad;Typ\n"
        "1234567;Alfa;ALFA;100;9000,00;85,00;85,00;SEK;SE;SE0000000001;XSTO;STOCK\n"
        "1234567;Beta;BETA;50;40000,00;820,00;82,00;USD;US;US0000000002;XNAS;STOCK\n",
        {"ALFA": 9000, "BETA": 40000},
        {"base_currency": "SEK"},
    ),
    "yahoo_portfolio": Layout(
        "Symbol,Current Price,Date,Time,Change,Open,High,Low,Volume,Trade Date,Purchase Price,"
        "Quantity,Commission,High Limit,Low Limit,Comment\n"
        "ALFA,90,2024/07/12,16:00 EDT,1,89,91,88,100000,20230105,70,60,0,,,\n"
        "ALFA,90,2024/07/12,16:00 EDT,1,89,91,88,100000,20230605,80,40,0,,,\n"
        "BETA,80,2024/07/11,16:00 EDT,1,79,81,78,200000,20230605,82,50,0,,,\n"
        "GAMA,100,2024/07/12,16:00 EDT,1,99,101,98,300000,,,,,,,\n"
    ),
    "thinkorswim": Layout(
        "Position Statement for 12345678 (Individual) on 7/12/24 22:14:27\n"
        "Equities and Equity Options\nInstrument,Qty,Days,Trade Price,Mark,Mrk Chng,Net Liq\n"
        'ALFA,+100,,69.37,90.00,+1.41,"$9,000.00"\nBETA,-50,,82.00,80.00,-.50,"($4,000.00)"\n'
        'GAMA,,,,,,"($193.50)"\n100 16 OCT 24 105 CALL,-1,17,2.05,1.935,-.6663,($193.50)\n',
        LONG_SHORT_BOOK,
        unpriced=(None,),
    ),
    "tastytrade": Layout(
        "Account,Symbol,Type,Quantity,Exp Date,DTE,Strike Price,Call/Put,Underlying Symbol,"
        "Trade Price\n5WX0,ALFA  241218C00100000,OPTION,-2,12/18/2024,58,100,CALL,ALFA,4.10\n"
        "5WX0,ALFA,STOCK,100,,,,,ALFA,85.00\n5WX0,BETA,STOCK,50,,,,,BETA,82.00\n",
        unpriced=(None,),
    ),
    "wealthsimple": Layout(
        "Account Name,Account Type,Account Number,Symbol,Exchange,MIC,Name,Security Type,Quantity,"
        "Position Direction,Market Price,Market Price Currency,Book Value (CAD),"
        "Book Value Currency (CAD),Market Value,Market Value Currency,Market Unrealized Returns\n"
        "TFSA,TFSA,D1,ALFA,TSX,XTSE,Alfa Works,EQUITY,100,LONG,90,CAD,8500,CAD,9000,CAD,500\n"
        "TFSA,TFSA,D1,BETA,NYSE,XNYS,Beta Mills,EQUITY,50,LONG,80,USD,5100,CAD,4000,USD,-100\n\n"
        '"As of 2024-07-12 12:00 GMT-04:00"\n',
        {"ALFA": 9000, "BETA": 5000},
        {"base_currency": "CAD"},
    ),
    "tidal_funds": Layout(
        "Date,Account,StockTicker,CUSIP,SecurityName,Shares,Price,MarketValue,Weightings,NetAssets,"
        "SharesOutstanding,CreationUnits,MoneyMarketFlag\n"
        "07/12/2024,GAMA,ALFA,000000001,Alfa Works,100,90,9000,68.70%,13100,1000,4,\n"
        "07/12/2024,GAMA,BETA,000000002,Beta Mills,50,80,4000,30.53%,13100,1000,4,\n"
        "07/12/2024,GAMA,Cash&Other,Cash&Other,Cash & Other,100,1,100,0.77%,13100,1000,4,Y\n"
    ),
    "global_x": Layout(
        "Example ETF\nFund Holdings Data as of 07/12/2024\n"
        "% of Net Assets,Ticker,Name,SEDOL,Market Price ($),Shares Held,Market Value ($)\n"
        '68.7,ALFA,ALFA WORKS,B000001,90.00,"100.00","9,000.00"\n'
        '30.5,BETA,BETA MILLS,B000002,80.00,"50.00","4,000.00"\n0.9,,CASH,,1.0,"120.00","120.00"\n'
        '-0.1,,OTHER PAYABLE & RECEIVABLES,,1.0,"-20.00","-20.00"\n'
    ),
    "boursobank": Layout(
        "\ufeffname;isin;quantity;buyingPrice;lastPrice;intradayVariation;amount;amountVariation;"
        'variation\nALFA;FR0000000001;100,00;85,00;90,00;1,13;"9 000,00";500,00;5,88\n'
        'BETA;FR0000000002;50,00;82,00;80,00;-0,40;"4 000,00";-100,00;-2,44\n'
    ),
    "commsec": Layout(
        'Account Number: 4000000,,,,,,,,,,\n"Share Holdings As of 8:21 pm,'
        ' 12 Jul. 2024",,,,,,,,,,\n'
        "Code,Avail Units,Purchase $,Last $,Change $,Chg %,Profit/Loss $,P/L %,Mkt Value $,Wgt %,"
        "Value Chg $\nCHESS,,,,,,,,,,\nALFA,100,85,90,1,1.1,500,5.9,9000,69.2,100\n"
        "BETA,50,82,80,-1,-1.2,-100,-2.4,4000,30.8,-50\nSubtotal,,,,,,400,0,13000,0,0\n"
        "Issuer Sponsored Holdings,,,,,,,,,,\nSubtotal,,,,,,0,0,0,0,0\nTotal,,,,,,400,0,13000,0,0\n"
    ),
    "interactive_brokers_flex": Layout(
        '"HEADER","CRTT","ClientAccountID","CurrencyPrimary","EndingCash"\n'
        '"DATA","CRTT","U1","USD","1200.25"\n'
        '"HEADER","POST","ClientAccountID","CurrencyPrimary","AssetClass","Symbol","Description",'
        '"UnderlyingSymbol","Multiplier","ReportDate","Quantity","MarkPrice","PositionValue",'
        '"CostBasisMoney","LevelOfDetail"\n'
        '"DATA","POST","U1","USD","STK","ALFA","ALFA, INC","","1","20240712","100","90","9000",'
        '"8500","SUMMARY"\n'
        '"DATA","POST","U1","USD","STK","ALFA","ALFA, INC","","1","20240712","100","90","9000",'
        '"8500","LOT"\n'
        '"DATA","POST","U1","USD","STK","BETA","BETA, INC","","1","20240712","50","80","4000",'
        '"4100","SUMMARY"\n'
    ),
    "zerodha_console": Layout(
        "Client ID,AB1234\nStatement,Holdings as on 2024-07-12\n\n"
        "Symbol,ISIN,Sector,Quantity Available,Quantity Discrepant,Quantity Long Term,"
        "Quantity Pledged (Margin),Average Price,Previous Closing Price,Unrealized P&L\n"
        "ALFA,INE000000001,IT,100,0,40,0,85,90,500\nBETA,INE000000002,IT,50,0,0,0,82,80,-100\n"
    ),
    "jp_morgan": Layout(
        "Asset Class,Asset Strategy,Asset Strategy Detail,Description,Ticker,CUSIP,Quantity,"
        "Base CCY,Local CCY,Price,Local Price,Pricing Date,Value,Today's Value Change,Local Value,"
        "Cost,As of\n"
        'Equity,US Large Cap,,ALFA WORKS,ALFA,000000001,100,USD,,90,,07/12/2024,"9,000",10,0,8500,'
        "07/12/2024\n"
        'Equity,US Large Cap,,BETA MILLS,BETA,000000002,50,USD,,80,,07/11/2024,"4,000",10,0,4100,'
        "07/12/2024\n"
        "Cash & Money Market Funds,Money Market Funds,,DEPOSIT SWEEP,QACDS,,228.9,USD,,1,,"
        "07/12/2024,228.9,0,0,228.9,07/12/2024\nFOOTNOTES,,,,,,,,,\n"
        "P,This order is pending settlement.,,,,,,,,\n"
    ),
    "ishares_germany": Layout(
        'Fondsposition per,"12.Juli2024"\n\xa0\nEmittententicker,Name,Sektor,'
        "Anlageklasse,Marktwert,"
        "Gewichtung (%),Nominalwert,Nominale,Kurs,Standort,Börse,Marktwährung\n"
        '"ALFA","ALFA SE","IT","Aktien","9.000,00","68,70","9.000,00","100,00","90,00",'
        '"Deutschland","Xetra","EUR"\n'
        '"BETA","BETA INC","IT","Aktien","4.000,00","30,53","4.000,00","62,50","64,00",'
        '"Vereinigte Staaten","NYSE","USD"\n'
        '"EUR","EUR CASH","Cash und/oder Derivate","Cash","100,00","0,77","100,00","100,00",'
        '"100,00","Europäische Union","-","EUR"\n',
        keywords={"base_currency": "EUR"},
    ),
    "aj_bell": Layout(
        "Investment,Quantity,Price,Value (£),Cost (£),Change (£),Valuation currency,"
        "Market currency,Exchange rate,Date,Time,Portfolio,Ticker\n"
        "Cash GBP,500,1,500.00,500.00,0,GBP,GBP,1,12-Jul-24,17:07,ISA,\n"
        'Alfa Works (LSE:ALFA),100,90,"9,000.00",8500,500,GBP,GBP,1,12-Jul-24,17:07,ISA,ALFA\n'
        'Beta Mills (NYSE:BETA),80,80,"4,000.00",4100,-100,GBP,USD,0.625,'
        "12-Jul-24,17:07,ISA,BETA\n",
        keywords={"base_currency": "GBP"},
    ),
}

LAST_LAYOUTS = {
    "robinhood": Layout(
        "Name,Symbol,Shares,Price,Average Cost,Total Return,Equity\n"
        'Alfa,ALFA,100,$90.00,$85.00,$500.00,"$9,000.00"\n'
        'Beta,BETA,50,$80.00,$82.00,-$100.00,"$4,000.00"\n'
    ),
    "comdirect": Layout(
        '"Depotübersicht vom 12.07.2024";\n\n'
        '"Bezeichnung";"WKN";"ISIN";"Stück/Nom.";"Einstandskurs";"Kurswert in EUR";"Währung"\n'
        '"ALFA";"100001";"DE0000000001";"100";"85,00";"9.000,00";"EUR"\n'
        '"BETA";"100002";"DE0000000002";"50";"82,00";"4.000,00";"EUR"\n'
    ),
    "interactive_brokers_portal": Layout(
        "Financial Instrument,Position,Last,Change %,Cost Basis,Market Value,Avg Price,Daily P&L\n"
        'ALFA,100,90.00,+1.00%,"8,500.00","9,000.00",85.00,19.80\n'
        'BETA,-50,80.00,-0.50%,"-4,100.00","-4,000.00",82.00,-3.77\n'
        "US-T Govt Note 4.0 Feb15'34,1000,98.5,0.1%,990.00,985.00,99.00,1.00\n",
        LONG_SHORT_BOOK,
        unpriced=(985,),
    ),
    "interactive_brokers_workstation": Layout(
        "Financial Instrument,Position,Avg Price,Market Value\n"
        'ALFA NASDAQ,100,85.00,"9,000.00"\nBETA NYSE,50,82.00,"4,000.00"\n'
    ),
    "interactive_investor": Layout(
        "\ufeff\ufeff\ufeffSymbol,Name,Qty,Price,Day Gain/Loss,Day Gain/Loss %,Market Value £,"
        "Market Value,Book Cost,Gain/Loss,Gain/Loss %,Average Price\n"
        'ALFA,Alfa,100,£90.00,£-5.52,-0.16%,"£9,000.00","£9,000.00","£8,500.00",£500,5.9%,£85.00\n'
        'BETA,Beta,80,$80.00,$1.00,0.02%,"£4,000.00","$6,400.00","$6,500.00",$-100,-1.5%,$81.25\n',
        keywords={"base_currency": "GBP"},
    ),
    "moomoo": Layout(
        '"Symbol","Name","Quantity","Current price","Diluted Cost","Market Value","P/L Ratio",'
        '"% of Portfolio","Today\'s Turnover","Currency","Initial Margin","Delta"\n'
        '"ALFA","Alfa","100","90.00","85.00","9,000.00","+5.9%","69%","0.00","USD","2,700.00","1"\n'
        '"BETA","Beta","50","80.00","82.00","4,000.00","-2.4%","31%","0.00","USD","1,200.00","1"\n'
        '"ALFA241220C100000","ALFA 241220 100.00C","-1","2.00","3.00","-200.00","+33%","-1%",'
        '"0.00","USD","0.00","-0.3"\n',
        unpriced=(-200,),
    ),
    "m1": Layout(
        "Symbol,Name,Quantity,Avg. Price,Cost Basis,Unrealized Gain ($),Unrealized Gain (%),Value\n"
        'ALFA,Alfa Works,100,85.00,"8,500.00",500.00,5.88,"9,000.00"\n'
        'BETA,Beta Total Market ETF,50,82.00,"4,100.00",-100.00,-2.44,"4,000.00"\n'
    ),
    "fineco": Layout(
        "Titolo;ISIN;Simbolo;Mercato;Strumento;Valuta;Quantità;P.zo medio di carico;"
        "Cambio di carico;Valore di carico\n"
        "ALFA SPA;IT0000000001;ALFA;MTA;Azione;EUR;100;85,00;1,00;8.500,00\n"
        "BETA SPA;IT0000000002;BETA;MTA;Azione;EUR;50;82,00;1,00;4.100,00\n"
    ),
    "groww": Layout(
        "Name,A Person\nUnique Client Code,12345\nInvested Value,12600\n\n"
        "Holdings statement for 12-07-2024\nStock Name,ISIN,Quantity,Average buy price,Buy value,"
        "Closing price,Closing value,Unrealised P&L\n"
        "ALFA,INE000000001,100,85,8500,90,9000,500\nBETA,INE000000002,50,82,4100,80,4000,-100\n"
    ),
    "td_direct": Layout(
        "As of Date,2024-07-12 14:39:25\nAccount,Direct Investing - 20X0X0X\nCash,5600.43\n"
        "Investments,13000\nTotal Value,18600.43\nMargin,,\n,\n"
        "Symbol,Market,Description,Quantity,Average Cost,Price,Book Cost,Market Value,"
        "Unrealized $,% of Positions,Loan Value,Bid,Bid Lots,Ask,Volume,52-wk Low\n"
        "ALFA,CA,ALFA WORKS,100,85,90,8500,9000,500,69.2,,89.9,3,90.1,100000,60\n"
        "BETA,CA,BETA MILLS,50,82,80,4100,4000,-100,30.8,,79.9,5,80.1,200000,70\n"
    ),
    "canadian_holdings_report": Layout(
        "Account name\nOwner\n2024-07-12\nHoldings report\nAsset type,Currency held in,Symbol,"
        "Market,Description,Quantity,Average Cost,Closing price,Closing value,Book value\n"
        "Stock,CAD,ALFA,CDN,Alfa Works,100,85,90,9000,8500\n"
        "Stock,USD,BETA,US,Beta Mills,50,82,80,4000,4100\n",
        {"ALFA": 9000, "BETA": 5000},
        {"base_currency": "CAD"},
    ),
    "vanguard_fund": Layout(
        "Holdings details\n\nTotal Example ETF (GAMA)\n\n\nEquity,as of 07/12/2024\n\n"
        ",SEDOL,HOLDINGS,TICKER,% OF FUNDS*,SUB-INDUSTRY,COUNTRY,MARKET VALUE*,SHARES\n"
        ',2000001,Alfa Works,ALFA,69.23%,Semiconductors,US,"$9,000.00",100\n'
        ',2000002,Beta Mills,BETA,30.77%,Paper,US,"$4,000.00",50\n'
    ),
    "schwab_fund": Layout(
        "As-Of-Date,Symbol,Quantity,Percent of Assets,Name,BBG FIGI,Country,Currency,Exchange,"
        "Exchange (fx) Rate,Market Currency,Sector\n"
        "2024-07-12,ALFA,100.0000000000,68.70,ALFA WORKS,BBG000000001,US,USD,XNYS,1.0,USD,Energy\n"
        "2024-07-12,BETA,50.0000000000,30.53,BETA MILLS,BBG000000002,US,USD,XNYS,1.0,USD,Energy\n"
        "2024-07-12,USD,100.0000000000,0.77,US DOLLAR,,US,USD,,1.0,USD,\n"
    ),
    "direxion": Layout(
        'Example Bull 3X ETF\nGAMA\nShares Outstanding:100\n\n\n"TradeDate","AccountTicker",'
        '"StockTicker","SecurityDescription","Shares","Price","MarketValue","HoldingsPercent"\n'
        '"7/12/2024 12:00:00 AM","GAMA","ALFA","ALFA WORKS","100.0000","90.0000","9000.00","60"\n'
        '"7/12/2024 12:00:00 AM","GAMA","BETA","BETA MILLS","50.0000","80.0000","4000.00","27"\n'
        '"7/12/2024 12:00:00 AM","GAMA","","GOVT CASH MAN INS","2000.00","1.0000","2000.00","13"\n'
        '"7/12/2024 12:00:00 AM","GAMA","","INDEX SWAP ASSET LEG","300","100","30000.00","200"\n',
        unpriced=(30000,),
    ),
}
